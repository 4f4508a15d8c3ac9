"""Vector's metrics, whose value lies under the name of its type."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.events import Kind, Mask
from streamer.formats.records.columns import absent, mask
from streamer.formats.records.documents import Parsed, either
from streamer.formats.records.mapping import Mapping
from streamer.formats.records.rejects import Fault, Sieve

UNSCORED = {
    "aggregated_histogram": "histogram",
    "aggregated_summary": "summary",
    "distribution": "histogram",
    "sketch": "histogram",
    "set": "set",
}


class Vector(Mapping):
    BUILT = ("kind", "gauge", "counter")
    ENCODED = tuple(UNSCORED)

    def values(self, rows: Parsed, sieve: Sieve) -> tuple[list[Any], NDArray[np.int8] | None]:
        if self.settings.value:
            return super().values(rows, sieve)
        gauge, counter = rows.field("gauge"), rows.field("counter")
        gauges, counters = _there(gauge), _there(counter)
        incremental = mask([kind == "incremental" for kind in rows.field("kind")])
        # An incremental counter is a count per interval, which can be scored as it is. An
        # incremental gauge is only the change of a level, and the level itself is unknown.
        sieve.require(~(gauges & incremental), lambda _: "incremental_gauge")
        if not (gauges | counters).all():
            for name, reason in UNSCORED.items():
                for index in np.flatnonzero(_there(rows.field(name))).tolist():
                    sieve.strike(index, reason)
            fault = Fault("no_value", "The event has none of Vector's metric types.")
            sieve.require(gauges | counters, lambda _: fault)
        typed = either(gauge, counter)
        values = [item.get("value") if type(item) is dict else None for item in typed]
        kinds = np.where(counters & ~incremental, Kind.COUNTER, Kind.GAUGE).astype(np.int8)
        return values, kinds

    def no_number(self, value: Any) -> Fault | str:
        return "not_a_number"  # JSON has no NaN, so Vector writes null for it.


def _there(column: list[Any]) -> Mask:
    if absent(column) or all(column):
        return np.full(len(column), any(column))
    return mask([item is not None for item in column])
