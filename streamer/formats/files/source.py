"""A file or a pipe, as decompressed bytes or as blocks of whole lines."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import select
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError

STANDARD_INPUT = Path("-")
BLOCK, LONGEST_LINE = 1 << 20, 64 << 20
# The seconds for which lines from a slow pipe wait for more. The first block shows the layout.
FIRST_PATIENCE, PATIENCE = 0.5, 0.05
OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, b"\xfd7zXZ": lzma.open}
UNREADABLE = {
    b"PK\x03\x04|\xd0\xcf\x11\xe0": "a ZIP archive or a workbook. Unpack it, or save it as CSV",
    b"[(]\xb5/\xfd": "compressed with zstd. Pipe it in with zstdcat",
}


class Lines(NamedTuple):
    text: str  # Each line ends in a line feed. Bytes that are not text are lone surrogates.
    line: int  # the number of the first line


@dataclass
class Input(io.RawIOBase):
    file: io.BufferedReader
    settings: ScoreSettings
    shown: str  # the file's name in messages
    name: str  # the key of a series that has none of its own
    advance: Callable[[float], None]
    among_others: bool = False  # whether other files are scored with this one
    slow: bool = False  # whether it is a pipe that has kept us waiting
    local_zone: Any = None  # the zone of its times, once some turn out to be written without one

    def starts_with(self, pattern: bytes) -> bool:
        return bool(re.match(pattern, self.file.peek(16), re.DOTALL))

    def decompressed(self) -> io.BufferedReader:
        if magic := next(filter(self.starts_with, UNREADABLE), b""):
            raise StreamerError(f"This is {UNREADABLE[magic]}.")
        magic = next(filter(self.starts_with, OPENERS), b"")
        self._stream, self._position = OPENERS[magic](self.file) if magic else self.file, 0
        return io.BufferedReader(self, BLOCK)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        """Wait for some bytes, and then take whatever follows them shortly."""
        size, deadline = 0, None
        while size < len(buffer) and (data := self._stream.read1(len(buffer) - size)):
            buffer[size : (size := size + len(data))] = data
            deadline = deadline or monotonic() + (PATIENCE if self._position else FIRST_PATIENCE)
            if not select.select([self.file], [], [], max(deadline - monotonic(), 0))[0]:
                self.slow = True
                break
        position = self.file.tell() if self.file.seekable() else self._position + size
        self.advance(position - self._position)
        self._position = position
        return size

    def blocks(self, stream: io.BufferedReader) -> Iterator[Lines]:
        codec = codecs.getincrementaldecoder(self.settings.encoding)("surrogateescape")
        decoder, line, unfinished = io.IncrementalNewlineDecoder(codec, translate=True), 1, ""
        while chunk := stream.read1(BLOCK):
            if end := (text := decoder.decode(chunk)).rfind("\n") + 1:
                yield Lines(unfinished + text[:end], line)
                # NumPy counts the line feeds several times faster than `str.count` does.
                feeds = np.frombuffer(text.encode(errors="replace"), np.uint8) == ord("\n")
                line, unfinished = line + int(np.count_nonzero(feeds)), ""
            if len(unfinished := unfinished + text[end:]) > LONGEST_LINE:
                raise StreamerError(f"Line {line} is longer than 64 MB. Put one record on a line.")
        if unfinished := unfinished + decoder.decode(b"", final=True):
            yield Lines(unfinished.removesuffix("\n") + "\n", line)


def shown(path: Path) -> str:
    name = "standard input" if path == STANDARD_INPUT else str(path)
    return name if name.isprintable() else repr(name)
