"""Turns records into the steps that a detector takes. Live scoring and replay both go this way.

A detector reads its partition of the input for as long as records are keyed by series. After that
it reads only its inbox, which is its partition of the routed topic and also brings its commands.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from streamer.bus.client.records import RecordColumns
from streamer.bus.client.transaction import Outgoing
from streamer.bus.routing.merge import Merge, Merged
from streamer.bus.routing.packets import Bulletin, Packet
from streamer.bus.runtime.decoding import dead_letters, decode, routed_letters
from streamer.bus.state import entries
from streamer.bus.state.entries import (
    Command,
    LessonEntry,
    Logged,
    Manifest,
    MemoryLimit,
    Tick,
    unseal,
)
from streamer.bus.state.loading import Checkpoint
from streamer.bus.topics.preparation import Topics
from streamer.config.detector import DetectorSettings
from streamer.config.fields import build, fields
from streamer.config.settings import DecoderSettings
from streamer.detector import Detector, Mute, Outcome, Unmute, lessons, snapshots
from streamer.events import Reject
from streamer.formats.decoder import Decoded, Decoder
from streamer.formats.packing import unpack


class Events(NamedTuple):
    records: RecordColumns
    decoded: Decoded
    history: bool  # True if they are only to be learned

    def after(self, count: int) -> "Events":
        """Without the first `count` events."""
        batch = self.decoded.batch.select(slice(count, None)) if count else self.decoded.batch
        return self._replace(decoded=self.decoded._replace(batch=batch))

    def records_of(self, count: int) -> int:
        """How many records hold the first `count` events."""
        assert self.decoded.batch.origins is not None
        return int(self.decoded.batch.origins[count - 1]) + 1


class Reroute:
    """Another partition has started routing, so this one must leave its input to the routers."""


Step = Events | Logged | Reroute


class StepSource(Protocol):
    def steps(self, records: RecordColumns) -> Iterator[Step]: ...

    def letters(self, topics: Topics, events: Events, rejects: list[Reject]) -> Iterable[Outgoing]:
        """The dead letters of the events. `rejects` are the detector's, by place in the batch."""


class InputSource:
    """The records that producers write."""

    def __init__(self, decode: Callable[[RecordColumns], Decoded], manifest: Manifest) -> None:
        self._decode, self._manifest = decode, manifest

    def steps(self, records: RecordColumns) -> Iterator[Events]:
        history, news = records.split(self._manifest.history.end)
        for part in filter(None, (history, news)):
            yield Events(part, self._decode(part), history=part is history)

    def letters(self, topics: Topics, events: Events, rejects: list[Reject]) -> Iterable[Outgoing]:
        refused = [each._replace(origin=events.records_of(each.origin + 1) - 1) for each in rejects]
        return dead_letters(topics, events.records, events.decoded.rejects + refused).values()


class InboxSource:
    """The records that routers and users' commands write. Each one's key says what it is.

    The merge takes each record as its steps are asked for, so ask for them once, and for all.
    """

    def __init__(self, merge: Merge) -> None:
        self._merge = merge

    def steps(self, records: RecordColumns) -> Iterator[Step]:
        for place, offset in enumerate(records.offsets.tolist()):
            kind, value = records.keys[place] or b"", records.values[place] or b""
            if kind in entries.COMMANDS:
                yield Command(offset, offset, kind, value)
                continue
            if kind == entries.ROUTE:
                yield Reroute()
            for merged in self._merged(kind, value, offset):
                if isinstance(merged, float):
                    yield Tick(offset + 1, merged, paged=False)
                else:
                    batch = replace(merged.batch, origins=np.zeros(len(merged.batch), np.int64))
                    decoded = Decoded(batch, [], Counter())
                    yield Events(records[place : place + 1], decoded, merged.history)

    def _merged(self, kind: bytes, value: bytes, offset: int) -> Iterable[Merged | float]:
        match kind:
            case entries.PACKET:
                return self._merge.take_packet(Packet.decode(value), offset)
            case entries.BULLETIN:
                return self._merge.take_bulletin(unseal(value, Bulletin, kind))
            case entries.EVENTS | entries.HISTORY:
                return [Merged(unpack(value), kind == entries.HISTORY, offset)]
            case entries.TIME:
                return [unseal(value, float, kind)]
        return self._merge.advance()

    def letters(self, topics: Topics, events: Events, rejects: list[Reject]) -> Iterable[Outgoing]:
        return routed_letters(topics, events.records, events.decoded.batch, rejects)


def replay_source(checkpoint: Checkpoint) -> StepSource:
    """The source that the detector read after this checkpoint, with the settings that it had."""
    at, settings = checkpoint.manifest, checkpoint.detector.settings
    if at.routed:
        return InboxSource(checkpoint.merge)
    then = {name: getattr(settings, name) for name in fields(DetectorSettings)}
    decoder = Decoder(build(DecoderSettings, then | at.reading))
    return InputSource(partial(decode, decoder, checkpoint.schemas), at)


def replayed(
    source: StepSource, pieces: Iterable[RecordColumns], logged: list[Logged]
) -> Iterator[Step | None]:
    """The steps that were first taken over these records, with None after each piece.

    The logged ticks take the place of the source's own, which lack what other partitions had done.
    """
    log = deque(logged)

    def untimed(records: RecordColumns) -> Iterator[Step]:
        return (step for step in source.steps(records) if not isinstance(step, Tick))

    for records in pieces:
        while log and records and log[0].offset <= records.offsets[-1]:
            before, records = records.split(log[0].offset)
            yield from untimed(before)
            yield log.popleft()
        yield from untimed(records)
        yield None
    yield from log


def take_step(detector: Detector, step: Step, *, quiet: bool = False) -> Iterator[Outcome]:
    """The step's outcome, in parts of a bounded size. `quiet` only leaves out the alerts."""
    match step:
        case Events(_, decoded, history):
            # Without origins, a reject names its event by its place in the batch.
            batch = replace(decoded.batch, origins=None)
            yield from detector.feed_in_parts(batch, quiet=quiet or history)
        case Tick(_, time, paged):
            yield detector.tick(time, paged=paged, quiet=quiet)
        case MemoryLimit(_, limit):
            yield detector.limit_memory(limit)
        case Command(_, _, entries.FORGET, value):
            yield detector.forget(unseal(value, str, entries.FORGET))
        case Command(_, _, entries.MUTE | entries.UNMUTE):
            yield detector.mute(change_of_mutes(step))
        case Command(_, _, entries.LESSON, value):
            lesson = unseal(value, LessonEntry, entries.LESSON)
            taught = snapshots.load(lesson.head, lesson.chunks)
            yield lessons.adopt(detector, taught, lesson.replace)


def change_of_mutes(command: Command) -> Mute | Unmute:
    if command.kind == entries.MUTE:
        return unseal(command.value, Mute, command.kind)
    return unseal(command.value, Unmute, command.kind)
