"""Reads files, as people save them, into batches of events, in bounded memory.

Start with `read`. It tells a file's kind by the content, since a pipe has no name. Topic dumps go
to the service's decoder, in `payloads.py`. Any other file becomes rows of cells, which `tables.py`
turns into events once `layout.py` has found what each column holds. `sequence.py` comes last.
"""

import errno
import lzma
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.formats.decoder import Decoded
from streamer.formats.dumps import is_binary, split_binary
from streamer.formats.files import payloads
from streamer.formats.files.delimited import read_delimited
from streamer.formats.files.exports import is_export, read_export
from streamer.formats.files.sequence import in_order
from streamer.formats.files.source import BLOCK, STANDARD_INPUT, Input, shown
from streamer.formats.files.tables import to_events

# One of the first lines opens an object, or the file opens an array of them.
JSON = re.compile(r'(.*\n){0,3}\s*\{\s*("|$)|\s*\[\s*([{\]]|$)')
ENDING = re.compile(r"(?i)(?<!/)(\.[a-z]+)??(\.gz|\.bz2|\.xz)?$")


def read(
    path: Path,
    settings: ScoreSettings,
    *,
    name: str | None = None,
    truths: Sequence[str] = (),
    advance: Callable[[float], None] = lambda size: None,
) -> Iterator[Decoded]:
    """The events of a file, or of standard input for `-`. Their origins are line numbers.

    `name` tells the file's series from those of other files. The first column that `truths` names
    is passed on as the label `label`. `advance` is called with the number of bytes read.
    """
    piped = path == STANDARD_INPUT
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            source = Input(file, settings, shown(path), name or names([path])[0], advance)
            source.among_others = name is not None
            yield from in_order(_read(source, truths), source)
    except UnicodeError as error:
        raise StreamerError(f"{shown(path)}: {error}. Check --encoding.") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or error
        cure = " Reversing it needs room in TMPDIR." if cause == os.strerror(errno.ENOSPC) else ""
        raise StreamerError(f"Cannot read {shown(path)}: {cause}.{cure}") from None
    except StreamerError as error:
        raise StreamerError(f"{shown(path)}: {error}") from None


def _read(source: Input, truths: Sequence[str]) -> Iterator[Decoded]:
    if source.starts_with(rb"PAR1.{0,8}[\0-\x08\x15]"):  # A header may start with PAR1 too.
        from streamer.formats.files.parquet import read_parquet  # This import is slow.

        return to_events(read_parquet(source), source, truths)
    stream = source.decompressed()
    if source.settings.encoding.startswith("utf-8") and is_binary(stream, source.settings):
        parts = split_binary(stream, source.settings, lambda: 0 if source.slow else BLOCK)
        return payloads.decode(parts, source, from_topic=True)
    blocks = source.blocks(stream)
    if (first := next((block for block in blocks if block.text.strip()), None)) is None:
        return iter(())
    if source.settings.format == "native" and not JSON.match(first.text):
        return to_events(read_delimited(first, blocks, source), source, truths)
    dumps = payloads.split_text(first, blocks)
    dumps = chain([sample := next(dumps)], dumps)
    if is_export(sample, source.settings):
        return to_events(read_export(dumps, source), source, truths)
    if payloads.is_table(sample, source.settings, truths):
        return to_events(payloads.read_objects(dumps, source), source, truths)
    return payloads.decode(dumps, source, from_topic=False)


def names(paths: Sequence[Path]) -> list[str]:
    """Each file's name without its ending, and with as much of its path as tells it from others."""
    wholes = [os.path.abspath(path) for path in paths]  # noqa: PTH100  (A link keeps its name.)
    bare = {whole: Path(ENDING.sub("", whole)) for whole in wholes}
    twins, roots, found = Counter(bare.values()), dict[str, str](), []
    for path in twins:
        roots[path.name] = os.path.commonpath([roots.get(path.name, path.parent), path.parent])
    for whole in wholes:
        name = Path(whole) if twins[bare[whole]] > 1 else bare[whole]
        found.append(bytes(name.relative_to(roots[bare[whole].name])).decode(errors="replace"))
    return ["stdin" if p == STANDARD_INPUT else name for p, name in zip(paths, found, strict=True)]
