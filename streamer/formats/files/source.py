"""A file or a pipe, as blocks of bytes or of whole lines."""

import codecs
import gzip
import io
import select
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamer.errors import StreamerError

STANDARD_INPUT = Path("-")
BLOCK = 1 << 20
LONGEST_LINE = 64 << 20
PATIENCE = 0.05  # seconds that the lines of a slow pipe wait for more
FIRST_PATIENCE = 0.5  # longer, since the first block is the sample that shows the layout
UNREADABLE = {
    b"PK\x03\x04": "a ZIP archive or a workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it in with zstdcat",
    b"\xfd7zXZ": "compressed with xz. Pipe it in with xzcat",
    b"BZh9": "compressed with bzip2. Pipe it in with bzcat",
}


class Block(NamedTuple):
    """Whole lines, each ending in a line feed. Bytes that are no text are lone surrogates."""

    text: str
    line: int  # the number of the first


@dataclass
class Source:
    file: io.BufferedReader
    shown: str  # for messages
    name: str  # for series that have none
    among_others: bool  # whether other files are read with it
    advance: Callable[[float], None]  # told of the bytes read, as they are on disk
    slow: bool = False  # whether a pipe has kept us waiting

    def starts_with(self, magic: bytes) -> bool:
        return self.file.peek(len(magic)).startswith(magic)

    def chunks(self) -> Iterator[bytes]:
        for magic, advice in UNREADABLE.items():
            if self.starts_with(magic):
                raise StreamerError(f"This is {advice}.")
        stream = gzip.GzipFile(fileobj=self.file) if self.starts_with(b"\x1f\x8b") else self.file
        if self.file.seekable():
            position = 0
            while chunk := stream.read(BLOCK):
                self.advance(self.file.tell() - position)
                position = self.file.tell()
                yield chunk
        else:
            patience = FIRST_PATIENCE
            while chunk := self._gather(stream, patience):
                self.advance(len(chunk))
                patience = PATIENCE
                yield chunk

    def _gather(self, stream: io.BufferedIOBase, patience: float) -> bytes:
        """Wait for something, then take what follows shortly."""
        gathered = bytearray(stream.read1(BLOCK))
        deadline = time.monotonic() + patience
        while gathered and len(gathered) < BLOCK:
            left = deadline - time.monotonic()
            if left < 0 or not select.select([self.file], [], [], left)[0]:
                self.slow = True
                break
            if not (more := stream.read1(BLOCK)):
                break
            gathered += more
        return bytes(gathered)


def blocks_of_lines(chunks: Iterable[bytes], encoding: str) -> Iterator[Block]:
    try:
        "".encode(encoding)
    except LookupError:
        raise StreamerError(f"Unknown encoding {encoding!r}. Try cp1252 or utf-16.") from None
    codec = codecs.getincrementaldecoder(encoding)("surrogateescape")
    decoder = io.IncrementalNewlineDecoder(codec, translate=True)
    line, unfinished = 1, ""
    for chunk in chunks:
        text = decoder.decode(chunk)
        end = text.rfind("\n") + 1
        if end:
            yield Block(unfinished + text[:end], line)
            line, unfinished = line + text.count("\n"), ""
        unfinished += text[end:]
        if len(unfinished) > LONGEST_LINE:
            raise StreamerError(
                f"Line {line} is longer than {LONGEST_LINE >> 20} MB. Put one record on a line."
            )
    if unfinished := unfinished + decoder.decode(b"", final=True):
        yield Block(unfinished.removesuffix("\n") + "\n", line)


@contextmanager
def opened(
    path: Path, name: str, among_others: bool, advance: Callable[[float], None]
) -> Iterator[Source]:
    """Whatever goes wrong while the source is read is told with the file's name."""
    piped = path == STANDARD_INPUT
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            yield Source(file, shown(path), name, among_others, advance)
    except UnicodeError as error:
        raise StreamerError(f"{shown(path)}: {error}. Check --encoding.") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise StreamerError(f"Cannot read {shown(path)}: {cause}.") from None
    except StreamerError as error:
        raise StreamerError(f"{shown(path)}: {error}") from None


def shown(path: Path) -> str:
    name = "standard input" if path == STANDARD_INPUT else str(path)
    return name if name.isprintable() else repr(name)


def total_size(paths: Sequence[Path]) -> int | None:
    """In bytes, or None if any is a pipe. Refuses at once what would fail later."""
    for path in paths:
        if path != STANDARD_INPUT and (path.is_dir() or not path.exists()):
            cause = (
                "it is a folder. Name the files in it" if path.is_dir() else "there is no such file"
            )
            raise StreamerError(f"Cannot read {shown(path)}: {cause}.")
    return sum(path.stat().st_size for path in paths) if all(map(Path.is_file, paths)) else None
