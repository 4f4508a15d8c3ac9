"""Where a reader stands in a partition, and how the group's offsets store that."""

from typing import Any, NamedTuple

import msgspec
from kafka import OffsetAndMetadata

SIGNATURE = "streamer"


class Position(msgspec.Struct, frozen=True, array_like=True):
    """Where a reader stands. An offset alone means nothing once the log has been replaced."""

    offset: int  # of the next record
    topic_id: str = ""  # empty if unknown
    epoch: int = -1  # of the leader that appended what was last read, or -1 if unknown

    def at(self, offset: int) -> "Position":
        """Another offset in the same topic."""
        return self if offset == self.offset else Position(offset, self.topic_id)


class Committed(NamedTuple):
    """An offset of the group. Its metadata has the topic's id, and a note for other workers."""

    position: Position
    note: str = ""
    # So many offsets before the position have been read, but have events that are not yet scored.
    # Kafka is given the first of them, so that its tools show the true lag.
    unfinished: int = 0

    @classmethod
    def read(cls, stored: Any) -> "Committed":
        signature, topic_id, note = [*(stored.metadata or "").split(" ", 2), "", ""][:3]
        if signature != SIGNATURE:  # an operator has set it
            return cls(Position(stored.offset))
        topic_id, _, digits = topic_id.partition("+")
        unfinished = int(digits) if digits.isdecimal() else 0
        position = Position(stored.offset + unfinished, topic_id, stored.leader_epoch)
        return cls(position, note, unfinished)

    def stored(self) -> Any:
        position, note, unfinished = self
        metadata = f"{SIGNATURE} {position.topic_id}{f'+{unfinished}' if unfinished else ''} {note}"
        return OffsetAndMetadata(position.offset - unfinished, metadata, position.epoch)
