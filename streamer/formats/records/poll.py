"""Records as they come from Kafka, and the checks that every format shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from streamer.events import Floats, Indices
from streamer.formats.records.byte_column import ByteColumn
from streamer.formats.records.columns import conforms, mask, take
from streamer.formats.records.encodings import MAX_NESTING, too_deep
from streamer.formats.records.rejects import Fault, Losses, Sieve, shown
from streamer.formats.records.times import from_iso, plausible

_SHORT = list[Annotated[bytes, Meta(max_length=MAX_NESTING)]]


@dataclass(frozen=True, slots=True)
class Poll:
    payloads: Sequence[Any]  # bytes or None
    keys: Sequence[bytes | None]
    times_ms: Sequence[int] | Indices

    def screened(
        self, max_bytes: int, losses: Losses, too_deep: Callable[[bytes], bool] = too_deep
    ) -> tuple[Sequence[bytes], Indices]:
        """The payloads that are within the limits, and their indices in the poll."""
        payloads, origins = self.payloads, np.arange(len(self.payloads))
        if max_bytes >= MAX_NESTING and _are_short(payloads):
            return payloads, origins
        sieve = Sieve(origins, losses)
        for index, payload in enumerate(payloads):
            if payload is None:
                sieve.strike(index, "tombstone")
            elif len(payload) > max_bytes:
                detail = (
                    f"The record has {len(payload):,} bytes. max_record_bytes is {max_bytes:,}."
                )
                sieve.strike(index, Fault("too_large", detail))
            elif len(payload) > MAX_NESTING and too_deep(payload):
                detail = f"The record is nested more than {MAX_NESTING} deep."
                sieve.strike(index, Fault("too_deep", detail))
        origins = origins[sieve.kept]
        return take(list(payloads), origins), origins

    def unfold(self, times: Floats, stamps: list[Any], origins: Indices, zone: tzinfo) -> None:
        """Correct the local times that belong to the second of two equal hours in autumn.

        They have been read as the first, so they seem to be older than their record by the hour or
        half hour that the clocks went back. The record's time is used, and not the series' last
        one, because a record must give the same events whatever came before it.
        """
        written = np.asarray(self.times_ms, np.float64)[origins] / 1e3
        for index in np.flatnonzero((written - times > 1200) & (written - times < 4200)).tolist():
            if type(stamps[index]) is str:
                second = from_iso(stamps[index], zone, fold=1)
                if abs(written[index] - second) < 600:
                    times[index] = second

    def check_times(self, times: Floats, stamps: list[Any], sieve: Sieve) -> None:
        """Give an event without a timestamp its record's time, and reject absurd times."""
        if plausible(times).all():
            return
        unstamped = mask([stamp is None for stamp in stamps])
        record_times = np.asarray(self.times_ms, np.float64)[sieve.origins]
        times[unstamped] = np.where(record_times < 0, np.nan, record_times / 1e3)[unstamped]

        def fault(index: int) -> Fault:
            if stamps[index] is None:
                return Fault("bad_timestamp", "Neither the event nor its record has a usable time.")
            detail = f"The timestamp is {shown(stamps[index])}, not a time from 1900 to 2199."
            cure = (
                " If it is one, set timestamp_unit." if type(stamps[index]) in (int, float) else ""
            )
            return Fault("bad_timestamp", detail + cure)

        sieve.require(plausible(times), fault)


def _are_short(payloads: Sequence[Any]) -> bool:
    """Whether all are there, and too short to break a limit."""
    if isinstance(payloads, ByteColumn):
        return bool(((payloads.sizes >= 0) & (payloads.sizes <= MAX_NESTING)).all())
    return conforms(payloads, _SHORT)
