"""The records of the state topic and of the routed topic.

Each value is the msgpack array `[format, CRC-32 of the body, body]`. Workers of two releases read
each other's records during an upgrade, so that envelope never changes, and each kind of record has
a format number of its own. A new field with a default leaves the number alone, if a worker that
ignores the field still does the right thing.
"""

import re
import zlib
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec
from kafka import TopicPartition

from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.records import RecordColumns
from streamer.bus.client.transaction import Outgoing
from streamer.bus.routing.pacing import LedgerSummary
from streamer.bus.state.upgrades import MIGRATIONS
from streamer.errors import StreamerError
from streamer.formats.registry.schemas import RegisteredSchema

Stored = dict[bytes, bytes]  # a partition of the state topic, as compaction would leave it
Entry = TypeVar("Entry")

# The keys in a detector's partition of the state topic. Those with a slash take a suffix.
MANIFEST, CHUNK, PUBLISHED = b"manifest", b"chunk/", b"published"
TICK, LIMIT, COMMAND, TURN = b"tick/", b"limit/", b"command/", b"turn/"  # numbered in one sequence
SCHEMA = b"schema/"  # and its id in the schema registry
MERGE = b"merge/"  # the numbered parts of what the detector's merge held at the checkpoint
# The keys in the routers' partition of the state topic.
HANDOVER, RESIDENTS, TAUGHT, SOURCE = b"handover/", b"residents/", b"taught/", b"source/"
DIRECTORY = b"directory/"
PROGRESS = b"progress"  # the offset in each input partition, at which release 0.1.0 had routed it
# The keys in the routed topic, which say what the value is.
PACKET, BULLETIN, ROUTE = b"packet", b"bulletin", b"route"
EVENTS, HISTORY, TIME = b"events", b"history", b"time"  # Release 0.1.0 wrote these, ready merged.
FORGET, MUTE, UNMUTE, LESSON = COMMANDS = b"forget", b"mute", b"unmute", b"lesson"


class History(msgspec.Struct, frozen=True, array_like=True):
    """The start of an input partition, which is learned but raises no alerts."""

    end: int = 0
    repeated: bool = False  # True if it was scored before, so its dead letters are out already

    def until(self, offset: int) -> "History":
        """What is left of it, once the log has been truncated at this offset."""
        return History(min(self.end, offset), self.repeated)


class Manifest(msgspec.Struct):
    """A checkpoint of one detector, and where in its two topics the detector stood."""

    FORMAT: ClassVar[int] = 2
    input_topic: str
    input: Position
    inbox: Position  # in its partition of the routed topic
    routed: bool  # True once it takes its events from the inbox
    history: History
    reading: dict[str, Any]  # the settings that records were decoded with
    head: bytes  # of the detector's snapshot, which names its chunks
    memory: int = 0  # the bytes that the detector takes once it is loaded
    release: str = ""  # of streamer that wrote it
    merge_parts: int = 0  # the records under MERGE


class Tick(msgspec.Struct):
    """The wall clock reached `time` before the record at `offset`. A replay repeats that."""

    offset: int
    time: float
    paged: bool  # True if another partition had just paged for silence


class MemoryLimit(msgspec.Struct):
    """The detector got this limit before the record at `offset`. A replay repeats that."""

    offset: int
    limit: int


class Command(msgspec.Struct):
    """A record of the inbox that a user's command wrote, taken before the record at `offset`.

    A detector that reads the input logs it, so that a replay takes it at the same place.
    """

    offset: int
    inbox_offset: int
    kind: bytes  # one of COMMANDS
    value: bytes


class Turn(msgspec.Struct):
    """From here on the detector read by other settings, with a new schema, or from its inbox.

    A replay makes the same switch at the same place, so the switch need not wait for a checkpoint.
    """

    manifest: Manifest  # as a checkpoint here would have had it, but without a head
    settings: dict[str, Any]  # the detector's
    partitions: int
    renames: bool  # True if records may now give other keys
    schemas: dict[int, RegisteredSchema]  # those that are new


Logged = Tick | MemoryLimit | Command
LOG_PREFIXES: dict[type[Logged | Turn], bytes] = {
    Tick: TICK,
    MemoryLimit: LIMIT,
    Command: COMMAND,
    Turn: TURN,
}


class InboxNote(NamedTuple):
    """What a worker says of a partition's stored state, in the note on its inbox's offset."""

    hint: int = 0  # an offset in the state topic, shortly before the manifest
    unerased: int = -1  # the inbox's offset of the first `forget` that awaits a checkpoint, or -1

    @classmethod
    def of(cls, committed: Committed | None) -> "InboxNote":
        found = re.fullmatch(r"([0-9]+) (-?[0-9]+)", committed.note if committed else "")
        return cls(*map(int, found.groups())) if found else cls()

    def __str__(self) -> str:
        return f"{self.hint} {self.unerased}"


class LessonEntry(msgspec.Struct):
    """The snapshot of a small detector, whose series `streamer learn` has taught from history."""

    head: bytes
    chunks: dict[str, bytes]
    replace: bool  # True if they also take the place of series that have newer data


class Handover(msgspec.Struct):
    """Where a router is to take up an input partition."""

    offset: int
    history_end: int
    history_repeated: bool = False
    topic_id: str = ""


class SourceProgress(msgspec.Struct):
    """How far an input partition has been sent on to the homes. It supersedes the handover."""

    position: Position
    history: History = History()
    ledger: LedgerSummary = msgspec.field(default_factory=LedgerSummary)


def seal(entry: Any) -> bytes:
    body = msgspec.msgpack.encode(entry)
    return msgspec.msgpack.encode((getattr(entry, "FORMAT", 1), zlib.crc32(body), body))


def unseal(sealed: bytes, kind: type[Entry], key: bytes) -> Entry:
    name, current = key.decode(errors="replace"), getattr(kind, "FORMAT", 1)
    try:
        version, checksum, body = msgspec.msgpack.decode(sealed, type=tuple[int, int, bytes])
        if 1 <= version <= current and checksum == zlib.crc32(body):
            for step in range(version, current):
                body = MIGRATIONS[key, step](body)
            return msgspec.msgpack.decode(body, type=kind)
    except (ValueError, TypeError, OverflowError, RecursionError):  # all that msgspec raises
        version = current
    if version > current:
        raise StreamerError(
            f"The record {name!r} has the newer format {version}. Upgrade streamer."
        )
    raise StreamerError(f"The record {name!r} is damaged. Use another group to start afresh.")


def under(stored: Stored, prefix: bytes, kind: type[Entry]) -> Iterator[tuple[bytes, Entry]]:
    """The suffix and the entry of each key with this prefix, in the order of the keys."""
    for key in sorted(key for key in stored if key.startswith(prefix)):
        yield key.removeprefix(prefix), unseal(stored[key], kind, key)


def compact(stored: Stored, records: RecordColumns) -> None:
    """Add these records as compaction would."""
    for key, value in zip(records.keys, records.values, strict=True):
        stored.pop(key or b"", None)
        if value is not None:
            stored[key or b""] = value


def record(partition: TopicPartition, key: bytes, value: bytes | None) -> Outgoing:
    return Outgoing(partition.topic, partition.partition, key, value)
