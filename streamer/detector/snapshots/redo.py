"""Storing a pool's journal, and applying it to the rows that were written before it."""

import msgspec
import numpy as np

from streamer.detector.scoring.journal import Action, Change
from streamer.detector.scoring.pool import Pool
from streamer.detector.snapshots.contents import require
from streamer.detector.snapshots.layouts import Layout, as_bytes, copy_arrays


class _PackedAction(msgspec.Struct, array_like=True):
    action: Action
    rows: memoryview
    columns: dict[str, tuple[Layout, memoryview]]


_DECODER = msgspec.msgpack.Decoder(list[_PackedAction])


def pack(changes: list[Change]) -> list[_PackedAction]:
    return [
        _PackedAction(
            action,
            as_bytes(rows.astype("<i4")),
            {name: (Layout.of(column), as_bytes(column)) for name, column in columns.items()},
        )
        for action, rows, columns in changes
    ]


def unpack(body: bytes) -> list[Change]:
    return [
        Change(
            stored.action,
            np.frombuffer(stored.rows, "<i4").astype(np.int64),
            {
                name: np.frombuffer(bytearray(data), layout.dtype())
                for name, (layout, data) in stored.columns.items()
            },
        )
        for stored in _DECODER.decode(body)
    ]


def blocks_changed(changes: list[Change], size: int) -> set[int]:
    """The blocks of `size` rows that are no longer as they were written."""
    rows = [change.rows for change in changes if change.action != Action.SETTLE]
    return set(np.unique(np.concatenate(rows) // size).tolist()) if rows else set()


def apply(change: Change, pool: Pool) -> None:
    """Scoring is deterministic and rows are independent, so they become what they were."""
    action, rows, columns = change
    require(((rows >= 0) & (rows < len(pool.tracks))).all(), "a change is outside its pool")
    require(all(len(column) == len(rows) for column in columns.values()), "a change is uneven")
    if action == Action.SCORE:
        _check_points(change, len(pool.supplied))
        pool.score(rows, **columns)
    elif action == Action.CLEAR:
        pool.clear(rows)
    else:
        if action == Action.SETTLE:
            incidents = pool.tracks["incident"]
            incidents[np.flatnonzero(incidents)] = 0
        copy_arrays(pool, rows, columns)


def _check_points(change: Change, width: int) -> None:
    """Kernels do not check their indices, so each column must have the shape that they expect."""
    expected = {"times": (), "values": (), "features": (width,), "muted": (), "margins": (2,)}
    for name, column in change.columns.items():
        kind = np.bool_ if name == "muted" else np.float64
        require(
            column.dtype == kind and column.shape[1:] == expected[name], f"{name} are misshapen"
        )
    require(("features" in change.columns) == (width > 0), "points lack their features")
    require(np.isfinite(change.columns["times"]).all(), "a point has no time")
