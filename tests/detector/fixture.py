"""Writes the snapshot that stands for the current format: `python -m tests.detector.fixture`.

Once a format is released, raise `snapshots.VERSION` first, so that the old file stays.
"""

from pathlib import Path
from typing import get_args

import msgpack
import numpy as np

from streamer import Detector
from streamer.config.model import ModelName
from streamer.detector import snapshots
from streamer.detector.series.groups import Group
from tests.detector.streams import START, batch, minutes

FOLDER = Path(__file__).with_name("snapshots")
RULES = [
    {"match": "logins", "bucket": 120, "model": "poisson"},
    {"match": "sleep", "model": "kde", "features": ["load", "hour"]},
]
KEYS = ["cpu", "hits_total", "logins", "sleep"]


def layouts():
    """Of the table, and of every model's arrays with and without features."""
    found = {"table": snapshots.layout(Detector().table)}
    for model in get_args(ModelName):
        settings = Detector(model=model).settings
        for supplied in [(), ("x",)][: 1 + settings.uses_features]:
            found[f"{model}{supplied}"] = Group(0, settings, supplied).layout()
    return found


def events(start, stop):
    steps = np.repeat(np.arange(start, stop), len(KEYS))
    keys = KEYS * (stop - start)
    values = 10 + np.sin(steps**2) + 60 * steps * (np.array(keys) == "hits_total")
    values[(steps == 59) & (np.array(keys) == "cpu")] = 99
    features = [
        {"load": step % 3} if key == "sleep" else {} for key, step in zip(keys, steps, strict=True)
    ]
    return batch(keys, minutes(stop, START)[steps], values, features)


def detector():
    """In the state that the fixture holds, with an incident open in `cpu`."""
    fresh = Detector(model="normal", window=40, rules=RULES)
    fresh.feed(events(0, 60))
    return fresh


def path(version):
    return FOLDER / f"v{version}.msgpack"


if __name__ == "__main__":
    head, chunks, _ = snapshots.dump(detector())
    content = {"head": head, "chunks": chunks, "layouts": layouts()}
    path(snapshots.VERSION).write_bytes(msgpack.packb(content))
