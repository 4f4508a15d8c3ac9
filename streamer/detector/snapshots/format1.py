"""The layouts of format 1, which release 0.1.0 wrote. This file never changes.

Format 1 stored the bytes of each array and no description of them. So the descriptions are kept
here, and they take nothing from today's models.
"""

from typing import Any

import numpy as np

BLOCK_BYTES = 1 << 18


def _record(*fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields), align=True)


def _each(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


FLEET = _record(*_each("<i8", "arrivals live room next_sweep evicted load"), ("budget", "<f8"))
SERIES = _record(
    *_each("<i8", "seen heard"),
    *_each("<f8", "last longest interval"),
    *_each("<i4", "trust strays row"),
    *_each("<i2", "group refusal"),
    *_each("?", "dirty counter guessed holding noticed quiet silent paged"),
    *_each("<i8", "count incident"),
    ("incident_time", "<f8"),
    ("load", "<i8"),
    ("since", "<f8", 2),
    *_each("<i8", "points born"),
    ("digest", "<u8"),
    *_each("<f8", "first noticed_at wait patience silence_time"),
    *_each("<i8", "silence_count silence_page"),
    ("previous", "<f8"),
    *_each("<i8", "rises falls"),
    ("held", "<f8"),
    *_each("<i8", "partial cursor"),
    ("counts", "<u4", 8),
)
TRACK = _record(
    *_each("<i8", "count incident"),
    *_each("<f8", "incident_time incident_p old_level"),
    ("calm", "<i8"),
    *_each("<f8", "strain withheld"),
    ("recent", "<f8", 32),
)

_WINDOW = [*_each("<i8", "size next run"), ("constant", "<f8")]
_MOMENTS = [*_WINDOW, *_each("<f8", "points centre offsets distances peak mean spread")]
_WIDTH = [("width", "<f8"), ("stale", "<i8")]
_SPREAD = _each("<f8", "count mean deviation breadth variance step last")


def _tail(peaks: int) -> np.dtype[Any]:
    return _record(
        *_each("<f8", "threshold admission peak"),
        *_each("<i2", "excursion lull"),
        ("cluster", "<f4"),
        *_each("<i2", "offered kept"),
        ("sizes", "<i2", 2),
        ("events", "<i4", 2),
        ("peaks", "<f8", (2, peaks)),
    )


MOMENTS = _record(*_MOMENTS)
ROBUST = _record(
    *_WINDOW,
    ("waiting", "<i8"),
    *_each("<f8", "median low high unit centre scale degrees"),
    ("displaced", "<f8", 16),
)
KDE = _record(*_WINDOW, *_WIDTH, *_SPREAD, ("tails", _tail(65), 2))
LOCAL = _record(
    *_each("<i8", "learned stale"),
    ("located", "?"),
    *_each("<f8", "centre scale support error errors offset"),
)
CYCLE = _record(
    *_each("<i8", "slot stride"),
    *_each("<f8", "offered total events swing"),
    ("used", "?"),
    *_each("<f8", "known mean visits error plain_error"),
    ("laps", "u1", 168),
    ("profile", "<f8", 168),
)
VIEW = _record(
    *_each("<f8", "statistic baseline"),
    ("evidence", "<f4", 2),
    ("pending", "<f4", 2),
    *_SPREAD,
    ("tails", _tail(33), 2),
)
AUTO = _record(
    *_MOMENTS,
    *_WIDTH,
    ("counts", "<i8"),
    ("measured", "?"),
    ("events", "<i8"),
    *_each("<f8", "previous level course volatility still"),
    ("first_weekend", "?"),
    ("cycles", CYCLE, 2),  # the day, then the week
    ("views", VIEW, 5),
)


def arrays(model: str, window: int, features: int) -> dict[str, np.dtype[Any]]:
    """The type of a row of each of a pool's arrays, in the order in which they were stored."""
    ring = np.dtype(("<f8", (window,)))
    if features:
        return {
            "tracks": TRACK,
            "state": KDE,
            "window": ring,
            "local": LOCAL,
            "overall": _record(*_SPREAD),
            "widths": np.dtype(("<f8", (1 + features,))),
            "columns": np.dtype(("<f8", (1 + features, window))),
            "errors": ring,
        }
    if model in ("iqr", "mad"):
        return {"tracks": TRACK, "state": ROBUST, "window": ring, "ordered": ring}
    state = {"auto": AUTO, "kde": KDE}.get(model, MOMENTS)
    return {"tracks": TRACK, "state": state, "window": ring}
