"""The two records that a reader writes to each inbox: packets of events, and then a bulletin."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from streamer.bus.routing.pacing import SourceReport
from streamer.events import Batch, Indices
from streamer.formats.packing import foreign, pack, unpack

PACKET_BYTES = 512 << 10
MOST_SOURCES = 1 << 20
# A table of stretches has a row for each: its source, its `end`, 1 if it is history, and how many
# of the events that come with the table belong to it.
COLUMNS = SOURCE, END, HISTORY, EVENTS = range(4)


class Bulletin(msgspec.Struct, array_like=True):
    """The reports of all the sources that one worker reads."""

    reports: list[SourceReport]
    topic_id: str  # of the input
    sources: int  # the partitions that the input has
    quota: int  # the events that a home may score for each record of its inbox


class Packet(NamedTuple):
    stretches: Indices
    batch: Batch

    def encode(self) -> bytes:
        return _encode(self.stretches, self.batch)

    @classmethod
    def decode(cls, value: bytes) -> "Packet":
        try:
            table, events = msgspec.msgpack.decode(value, type=tuple[bytes, msgspec.Raw])
            stretches = np.frombuffer(table, "<i8").reshape(-1, len(COLUMNS))
        except (ValueError, TypeError, RecursionError) as error:
            raise foreign(str(error)) from None
        batch = unpack(events)
        if (
            stretches.min(initial=0) < 0
            or stretches[:, SOURCE].max(initial=0) >= MOST_SOURCES
            or sum(stretches[:, EVENTS].tolist()) != len(batch)
        ):
            raise foreign("its stretches do not fit its events")
        return cls(stretches, batch)

    def split(self, events: Indices, limit: int) -> Iterator[bytes]:
        """Encode the events at these rising places, in packets that are small enough to write."""
        stops, most = self.stretches[:, EVENTS].cumsum(), limit
        while len(events):
            part, stretches = events[:most], self.stretches.copy()
            stretches[:, EVENTS] = np.diff(part.searchsorted(stops), prepend=0)
            value = _encode(stretches[stretches[:, EVENTS] > 0], self.batch.select(part))
            if len(value) <= PACKET_BYTES or len(part) == 1:
                yield value
                events = events[most:]
            # Later events are likely to be of the same size.
            most = max(1, min(limit, len(part) * PACKET_BYTES * 7 // (8 * len(value))))


def _encode(stretches: Indices, batch: Batch) -> bytes:
    table = stretches.astype("<i8").tobytes()
    return msgspec.msgpack.encode((table, msgspec.Raw(pack(batch))))
