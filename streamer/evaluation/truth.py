"""Labelled files: where they are, and which of their events are anomalies."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import msgspec
import numpy as np

from streamer.config.settings import ScoreSettings
from streamer.errors import StreamerError
from streamer.events import Batch, Floats, Mask
from streamer.formats.files import read
from streamer.formats.files.cells import quoted
from streamer.formats.files.layout import TRUTHS
from streamer.formats.files.source import shown
from streamer.formats.records.times import to_seconds
from streamer.formats.skips import Skips

ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
DATA_FILE = re.compile(rf"(?i)({'|'.join(map(re.escape, ENDINGS))})(\.gz|\.bz2|\.xz)?$")
MEANINGS = dict.fromkeys(("", "0", "0.0", "0,0", "false", "no", "n", "normal", "ok"), False)
MEANINGS |= dict.fromkeys(("1", "1.0", "1,0", "true", "yes", "y", "x", "anomaly", "outlier"), True)
Windows = dict[str, Floats]  # for each file or series, the first and last time of each incident


class Labelled(NamedTuple):
    """A file's events, with either a label for each or windows of time for each series."""

    name: str
    batches: list[Batch]
    labels: Mask | None
    windows: Windows


def find_files(paths: Sequence[Path]) -> list[Path]:
    """The paths, with each folder replaced by the data files in it, at any depth."""
    files = []
    for path in paths:
        inside = (each for each in sorted(path.rglob("*")) if not each.name.startswith("."))
        data = [each for each in inside if DATA_FILE.search(each.name)]
        if path.is_dir() and not data:
            raise StreamerError(f"{shown(path)} has no file that ends in {', '.join(ENDINGS)}.")
        files += data or [path]
    return list(dict.fromkeys(files))


def read_windows(path: Path, settings: ScoreSettings) -> Windows:
    try:
        text = path.read_text(encoding="utf-8-sig")
        given = msgspec.json.decode(text, type=dict[str, list[tuple[Any, Any]]])
    except (OSError, ValueError) as error:
        raise StreamerError(
            f"Cannot read the windows {shown(path)}: {error}. "
            'They look like {"cpu.csv": [["2026-01-05 10:00", "2026-01-05 11:00"]]}.'
        ) from None
    windows = {}
    for name, pairs in given.items():
        stamps = [stamp for pair in pairs for stamp in pair]
        times = to_seconds(stamps, ZoneInfo(settings.timezone), settings.timestamp_unit)
        windows[name] = times.reshape(-1, 2)
        for pair, (start, end) in zip(pairs, windows[name], strict=True):
            if not start <= end:
                raise StreamerError(
                    f"{shown(path)}: the window {quoted(list(pair))} of {quoted(name)} needs a "
                    "start and then an end, in ISO 8601 or as epoch times."
                )
    return windows


def read_labelled(
    path: Path, name: str, settings: ScoreSettings, label: str | None, windows: Windows | None
) -> Labelled:
    """Windows are looked up by the series' key, and then by the end of the file's path."""
    skips, batches = Skips(shown(path)), []
    truths = () if windows is not None else (label,) if label else TRUTHS
    for batch, rejects, skipped in read(path, settings, name=name, truths=truths):
        skips.add(rejects, skipped)
        batches += [batch] if len(batch) else []
    skips.close(len(batches))
    if windows is None:
        labels = [_labels(batch, path, label) for batch in batches]
        return Labelled(name, batches, np.concatenate([np.zeros(0, np.bool_), *labels]), {})
    parts = path.absolute().parts
    endings = ["/".join(parts[start:]) for start in range(len(parts))]
    own = next((ending for ending in [str(path), *endings, name] if ending in windows), None)
    found = {}
    for key in dict.fromkeys(key for batch in batches for key in batch.keys):
        if (entry := key if key in windows else own) is None:
            raise StreamerError(
                f"The windows name neither {shown(path)} nor its series {quoted(key)}. "
                f'If it has no incidents, add "{path.name}": [].'
            )
        found[key] = windows[entry]
    return Labelled(name, batches, None, found)


def _labels(batch: Batch, path: Path, label: str | None) -> Mask:
    names = (label or "label", "label", *TRUTHS)
    texts = [
        next((each[n] for n in names if n in each), None) if each else None
        for each in batch.labels or ()
    ]
    if not any(text is not None for text in texts):
        column = quoted(label or "label")
        raise StreamerError(f"{shown(path)} has no column {column}. Pass --label or --windows.")
    meanings = {text: MEANINGS.get((text or "").casefold()) for text in dict.fromkeys(texts)}
    for text, meaning in meanings.items():
        if meaning is None and batch.origins is not None:
            raise StreamerError(
                f"{shown(path)}: line {batch.origins[texts.index(text)]} has the label "
                f"{quoted(text)}. Write 1 or true for an anomaly, and 0 or false otherwise."
            )
    return np.array([meanings[text] for text in texts], np.bool_)
