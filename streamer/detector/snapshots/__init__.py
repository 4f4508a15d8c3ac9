"""A detector's state as bytes: a small head, and chunks that are rewritten only when they change.

The head holds the settings, names the fields of every stored array, and lists the blocks. A block
holds neighbouring rows of one group, either their series or their models, and is cut into chunks
that fit a Kafka record. A chunk's name includes the number of the dump that wrote it, so writing a
snapshot never harms the one before.

A `Draft` writes the models in steps, while the detector goes on scoring. Such a snapshot also has a
journal of the points that each model has learned since it was written, and loading teaches it those
again (`redo.py`). A `Loader` takes the chunks one by one. `dump` and `load` do all of it at once.

Start with `contents.py`, then `writing.py` and `reading.py`. Loading matches fields by name
(`layouts.py`), so a new field starts as zero and needs no more work. `migration.py` converts the
state of older releases.
"""

from streamer.detector.snapshots.reading import Loader, load
from streamer.detector.snapshots.seal import VERSION
from streamer.detector.snapshots.writing import Draft, Snapshot, dump

__all__ = ["VERSION", "Draft", "Loader", "Snapshot", "dump", "load"]
