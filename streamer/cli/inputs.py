"""Checks the files that a command is given, before any of them is read."""

from collections.abc import Sequence
from pathlib import Path

from streamer.errors import StreamerError
from streamer.formats.files.source import STANDARD_INPUT, shown


def total_size(paths: Sequence[Path]) -> int | None:
    """In bytes, or None if any is a pipe. A wrong path is refused now, not after the others."""
    for path in paths:
        if path != STANDARD_INPUT and (path.is_dir() or not path.exists()):
            cause = "it is a folder. Name its files" if path.is_dir() else "there is no such file"
            raise StreamerError(f"Cannot read {shown(path)}: {cause}.")
    return sum(path.stat().st_size for path in paths) if all(map(Path.is_file, paths)) else None
