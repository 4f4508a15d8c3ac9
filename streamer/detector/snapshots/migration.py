"""From format 1 to today's state.

`read_head` describes a snapshot of format 1 as a head of today would, so one loader reads the
bytes of both. The other functions then turn what was read into today's records and rows.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import dtype_to_descr

from streamer.config.detector import DetectorSettings, SeriesSettings
from streamer.config.fields import build
from streamer.detector.scoring.pool import Pool
from streamer.detector.series.interval import ENOUGH_UNEVEN, MOST_PUNCTUAL
from streamer.detector.series.patterns import named_kind
from streamer.detector.series.record import Series
from streamer.detector.series.silence import OVERDUE, RENAMING
from streamer.detector.snapshots import format1
from streamer.detector.snapshots.contents import (
    SERIES,
    BlockEntry,
    Count,
    GroupEntry,
    Head,
    Small,
    require,
)
from streamer.detector.snapshots.format1_models import convert_auto, copy_by_name
from streamer.detector.snapshots.layouts import Layout, copy_fields
from streamer.events import Indices, Records

# A converter fills `rows` of a pool, which are all zeros. Entry `i` of each old array, and of the
# old series records, is about `rows[i]`. `format1.py` names their fields.
Converter = Callable[[Mapping[str, Records], Records, SeriesSettings, Pool, Indices], None]


# A model that has changed more than a copy by name can follow is listed here, by its name in the
# settings. Series with features have a model of their own, which goes by the name "features".
CONVERTERS: dict[str, Converter] = {"auto": convert_auto}


def converter(pool: Pool) -> Converter:
    model = "features" if pool.supplied or pool.derived else pool.settings.model
    return CONVERTERS.get(model, copy_by_name)


# Format 1 did not watch gauges. One must now climb for this many samples to become a counter.
KNOWN_PAST = 2000
DOTTED_LABEL = re.compile(r'[{,]\w+\.[\w.]+="')
# Where the fields of the one flat record have gone. Those not listed have kept their names.
MOVED = {
    "rate": {"load": "load", "points": "points"},
    "clock": {name: name for name in ("last", "longest", "interval", "trust", "strays", "first")},
    "cumulative": {"sample": "previous", "rises": "rises", "falls": "falls"},
    "buckets": {name: name for name in ("cursor", "partial", "held", "holding", "counts")}
    | {"last_count": "previous"},
    "silence": {name: name for name in ("noticed_at", "wait", "patience", "quiet")}
    | {"time": "silence_time", "count": "silence_count", "page": "silence_page"}
    | {"stalled": "quiet", "stalled_at": "noticed_at", "reported": "silent"},
}


def series_records(old: Records, keys: list[str], settings: SeriesSettings) -> Records:
    """Today's records for those of one group. The caller works out their `size`."""
    new = np.zeros(len(old), Series.dtype)
    copy_fields(new, slice(None), old)
    for part, names in MOVED.items():
        for name, old_name in names.items():
            new[part][name] = old[old_name]
    new["overdue"] = old["noticed"]
    new["rate"]["older"], new["rate"]["newer"] = old["since"].T
    new["silence"]["head_start"] = 0 if settings.bucket else OVERDUE * old["interval"]
    # Format 1 did not say where a type came from, so the next typed event decides again.
    new["guessed"] = settings.counter is None and not settings.bucket
    new["kind"] = np.fromiter(map(named_kind, keys), np.int8) * new["guessed"]
    run = np.where(old["rises"] + old["falls"] == 0, old["seen"], 1)
    new["cumulative"]["run"] = run * old["counter"]
    new["cumulative"]["age"] = np.minimum(old["seen"], KNOWN_PAST)
    # OpenTelemetry's keys have since gained their scope. Its attributes have dots in their names.
    renamed = np.fromiter((bool(DOTTED_LABEL.search(key)) for key in keys), np.bool_)
    new["silence"]["renamed_by"] = renamed * (old["last"] + RENAMING)
    clock, gaps = new["clock"], old["seen"] - 1
    clock["events"] = np.minimum(old["seen"], ENOUGH_UNEVEN + 1)
    # Format 1 did not tell outages apart, so only a series that has had none is known to be
    # punctual. The others show it again within a few dozen events.
    clock["beat"] = (old["last"] - old["first"]) / np.maximum(gaps, 1)
    even = old["longest"] <= 1.25 * clock["beat"]
    clock["punctuality"] = even * np.minimum(gaps, MOST_PUNCTUAL)
    clock["widest"] = np.where(old["seen"] > ENOUGH_UNEVEN, old["interval"], old["longest"])
    return new


class _OldHead(msgspec.Struct):
    settings: dict[str, Any]
    partitions: Count
    fleet: bytes
    groups: list[tuple[Small, Small, tuple[str, ...]]]
    generation: Count
    blocks: list[BlockEntry]


def read_head(body: bytes) -> Head:
    """The settings keep their stored values, defaults included, as a replay depends on them."""
    old = msgspec.msgpack.decode(body, type=_OldHead)
    rules = build(DetectorSettings, old.settings).resolved_rules()
    groups = []
    require(all(block.kind == SERIES for block in old.blocks), "a block is of a later kind")
    for number, rule, supplied in old.groups:
        if (settings := rules[rule].settings) is None:
            raise ValueError("a group belongs to a rule that ignores its series")
        features = len(supplied) + sum(name not in supplied for name in settings.features)
        arrays = format1.arrays(settings.model, settings.window, features)
        row_bytes = format1.SERIES.itemsize + sum(row.itemsize for row in arrays.values())
        layouts = {name: _layout(row) for name, row in arrays.items()}
        block_rows = max(1, format1.BLOCK_BYTES // row_bytes)
        blocks = max((block.block + 1 for block in old.blocks if block.group == number), default=0)
        rows = blocks * block_rows
        groups.append(GroupEntry(number, rule, supplied, False, block_rows, layouts, 0, rows))
    return Head(
        settings=old.settings,
        partitions=old.partitions,
        fleet=old.fleet,
        fleet_layout=_layout(format1.FLEET),
        series_layout=_layout(format1.SERIES),
        groups=groups,
        generation=old.generation,
        blocks=old.blocks,
    )


def _layout(row: np.dtype[Any]) -> Layout:
    return Layout(dtype_to_descr(row.base), row.shape)
