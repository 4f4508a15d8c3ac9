"""Files as people save them, to batches of events, in bounded memory."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from streamer.config.settings import ScoreSettings
from streamer.formats.decoder import Decoded
from streamer.formats.files import dumps
from streamer.formats.files.order import in_order
from streamer.formats.files.source import STANDARD_INPUT, Block, Source, blocks_of_lines, opened
from streamer.formats.files.tables.delimited import read_delimited
from streamer.formats.files.tables.layout import expected_names
from streamer.formats.files.tables.objects import is_table, read_objects
from streamer.formats.files.tables.table import read_table

# One of the first lines opens an object, or the file opens an array of them.
JSON = re.compile(r'(.*\n){0,3}\s*\{\s*("|$)|\s*\[\s*([{\]]|$)')


def read(
    path: Path,
    settings: ScoreSettings,
    *,
    name: str | None = None,
    truths: Sequence[str] = (),
    advance: Callable[[float], None] = lambda size: None,
) -> Iterator[Decoded]:
    """The events of a file, or of standard input for `-`. Origins are line numbers.

    `name` tells the file's series from those of other files. The first column that `truths` names
    is passed on as the label `label`. `advance` is told of the bytes read.
    """
    with opened(path, name or names([path])[0], name is not None, advance) as source:
        yield from in_order(_read(source, settings, truths), settings.order, source)


def names(paths: Sequence[Path]) -> list[str]:
    """Each file's name without its ending, and with as much of its path as tells it from others."""
    wholes = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100  (links keep their names)
    groups: dict[str, set[Path]] = {}
    for whole in wholes:
        groups.setdefault(_bare(whole).name, set()).add(whole)
    found = {}
    for group in groups.values():
        root = os.path.commonpath([whole.parent for whole in group])
        twins = Counter(map(_bare, group))
        for whole in group:
            found[whole] = (whole if twins[_bare(whole)] > 1 else _bare(whole)).relative_to(root)
    return [
        "stdin" if path == STANDARD_INPUT else os.fsencode(found[whole]).decode(errors="replace")
        for path, whole in zip(paths, wholes, strict=True)
    ]


def _bare(path: Path) -> Path:
    path = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return path.with_suffix("") if re.fullmatch(r"\.[a-zA-Z]+", path.suffix) else path


def _read(source: Source, settings: ScoreSettings, truths: Sequence[str]) -> Iterator[Decoded]:
    """The content says what a file is, since pipes have no ending and endings lie."""
    if source.starts_with(b"PAR1"):
        from streamer.formats.files.tables.parquet import read_parquet  # slow to import

        return read_table(read_parquet(source), source, settings, truths)
    chunks = source.chunks()
    start = next(chunks, b"")
    chunks = chain([start], chunks)
    if dumps.is_binary(start, settings):
        return dumps.read_records(dumps.split_binary(chunks, source, settings), source, settings)
    blocks = blocks_of_lines(chunks, settings.encoding)
    first = next((block for block in blocks if block.text.strip()), Block("", 1))
    blocks = chain([first], blocks)
    if settings.format == "native" and not JSON.match(first.text):
        delimiter = "\t" if settings.delimiter == "tab" else settings.delimiter
        rows = read_delimited(blocks, delimiter, expected_names(settings))
        return read_table(rows, source, settings, truths)
    records = dumps.split_lines(blocks)
    sample = next(records, None)
    records = chain([sample] if sample else [], records)
    if sample and is_table(sample, settings, truths):
        return read_table(read_objects(records, source.shown), source, settings, truths)
    return dumps.read_records(records, source, settings)
