"""One partition's detector at work: it takes the steps that its records call for, and publishes."""

import logging
from functools import partial
from typing import Any

from kafka import TopicPartition
from msgspec import structs

from streamer.bus.client.assembly import Parcel, by_key
from streamer.bus.client.positions import Committed, Position
from streamer.bus.client.reader import Piece
from streamer.bus.client.records import RecordColumns
from streamer.bus.client.transaction import Outgoing, Transaction
from streamer.bus.routing.decision import cause_in_records
from streamer.bus.routing.homes import listing
from streamer.bus.runtime.context import TICK_SECONDS, Context
from streamer.bus.runtime.steps import (
    Events,
    InboxSource,
    InputSource,
    StepSource,
    take_step,
)
from streamer.bus.state import entries
from streamer.bus.state.checkpointer import Checkpointer
from streamer.bus.state.entries import (
    Command,
    Handover,
    Logged,
    Manifest,
    MemoryLimit,
    Tick,
    record,
    seal,
)
from streamer.config.fields import build, fields
from streamer.config.input import NAMING, InputSettings
from streamer.detector import Detector, Outcome
from streamer.events import Alert, Reject
from streamer.formats.encoder import encode_all

log = logging.getLogger(__name__)
PAGE_SECONDS = 60.0  # for which silences in other partitions belong to the same page


class Scorer:
    def __init__(
        self,
        context: Context,
        number: int,
        detector: Detector,
        manifest: Manifest,
        checkpointer: Checkpointer,
    ) -> None:
        self.number, self.detector, self.checkpointer = number, detector, checkpointer
        self._context, self._at = context, manifest  # which is kept up to date as it reads
        self._input, self._inbox = context.topics.input(number), context.topics.routed(number)
        self._input_source = InputSource(
            partial(context.decoder.read, checkpointer.schemas), manifest
        )
        self._inbox_source = InboxSource(checkpointer.merge)
        self._ticked = 0.0
        self._prompted = -1  # The blank records that `_prompt` wrote reach at least this offset.
        self._waiting_commands = 0  # the inbox's offset up to which it is read before the input
        self._cause: str | None = None  # for routing, as soon as those commands have been taken
        self._published = False  # in this round
        context.placement.adopt(number, detector.keys(taught=False))

    @property
    def routed(self) -> bool:
        return self._at.routed

    @property
    def reads_input(self) -> bool:
        return not (self.routed or self._cause) and self._at.inbox.offset >= self._waiting_commands

    @property
    def positions(self) -> dict[TopicPartition, Position]:
        inbox = {self._inbox: self._at.inbox}
        return inbox | {self._input: self._at.input} if self.reads_input else inbox

    @property
    def unscored(self) -> dict[TopicPartition, Position]:
        """Like `positions`, but from the first record with events that are yet to be scored."""
        inbox, first = self._at.inbox, self.checkpointer.merge.first_offset
        return self.positions | {self._inbox: inbox.at(min(inbox.offset, first))}

    def start(self, inbox_end: int, cause_to_route: str | None, into: Transaction) -> None:
        """Commands that have waited for a worker come first, as they apply to the backlog too."""
        self._waiting_commands, self._cause = inbox_end, cause_to_route
        self._route_if_due(into)

    def take(self, piece: Piece, into: Transaction) -> Piece | None:
        """Score the piece. If the transaction fills up first, return the rest of it."""
        if piece.records:
            self.checkpointer.note_change()
        if piece.jumped:
            self.demand_checkpoint(into)
        if piece.partition == self._inbox:
            rest = self._take_inbox(piece, into)
            self._at.inbox = rest.start if rest else piece.end
            self._route_if_due(into)
        elif self.routed:
            return None
        else:
            rest = self._take_input(piece, into)
        if not rest:
            self.checkpointer.note_read(len(piece.records.data))
        return rest

    def finish(self, into: Transaction) -> None:
        """End the round. The clock moves only up to a time by which the input has all been read."""
        at = self._at
        if self.reads_input and not into.full:
            now = self._context.ends.read_until(self._input, at.input.offset)
            if now >= self._ticked + TICK_SECONDS:
                self._tick(at.input.offset, now, into)
        if not self.routed:
            self._context.placement.end_round(self.number, self.detector, into)
        elif self._context.ends.reached(self._inbox, at.inbox.offset):
            self._prompt(into)
        if self._published:
            self.checkpointer.log_published(at.inbox if self.routed else at.input, into)
            self._published = False
        self._add_offsets(into)

    def correct(self, alerts: list[Alert], into: Transaction) -> None:
        """Publish what a recovery has found missing. A checkpoint keeps it from being repeated."""
        if alerts:
            self._publish(Outcome(alerts), into)
            self.demand_checkpoint(into)

    def demand_checkpoint(self, into: Transaction) -> None:
        """Have a checkpoint join this commit. A large one ends the round, to bound the memory."""
        self.checkpointer.urgent = True
        into.size += self.detector.memory()

    def checkpoint(self, into: Transaction, earlier: Transaction | None = None) -> bool:
        """Take one step, as `Checkpointer.save` describes. True means that it was the last."""
        done = self.checkpointer.save(self.detector, self._at, into, earlier or into)
        self._add_offsets(into)
        return done

    def adopt_settings(self, into: Transaction) -> None:
        """Switch to the worker's settings, from those of a replay or from before a reload."""
        settings = self._context.settings
        outcome = self.detector.reconfigure(settings, partitions=self._context.topics.partitions)
        self._publish(outcome, into)
        reading = {name: getattr(settings, name) for name in fields(InputSettings)}
        if renames := _names_differently(self._at.reading, settings):
            self.detector.expect_new_keys()
        if outcome.changed or renames or seal(reading) != seal(self._at.reading):
            self._at.reading = reading
            self.checkpointer.log_turn(self.detector, self._at, into, renames=renames)

    def _prompt(self, into: Transaction) -> None:
        """Write to the inbox as many blank records as it takes to score all that is released.

        The merge gives out only so many events for each record, so on a quiet inbox the rest would
        wait. A further ROUTE record means nothing else to a detector that already routes.
        """
        if self._prompted < self._at.inbox.offset and (
            needed := self.checkpointer.merge.records_needed
        ):
            into.add([record(self._inbox, entries.ROUTE, b"")] * needed)
            self._prompted = self._at.inbox.offset + needed - 1

    def _route_if_due(self, into: Transaction) -> None:
        if self._cause and not self.routed and self._at.inbox.offset >= self._waiting_commands:
            self._start_routing(self._cause, into)

    def _start_routing(self, cause: str, into: Transaction) -> None:
        """Switch the whole group to routing, for good."""
        log.info("%s, so events now go through %s.", cause, self._inbox.topic)
        topics = self._context.topics
        into.add(record(topics.routed(n), entries.ROUTE, b"") for n in range(topics.partitions))
        self._hand_over(into)

    def _take_input(self, piece: Piece, into: Transaction) -> Piece | None:
        at = self._at
        for number, schema in self.checkpointer.new_schemas(self._context.schemas.found).items():
            self.checkpointer.log_turn(self.detector, at, into, schemas={number: schema})
        if piece.end.offset < at.input.offset:
            at.history = at.history.until(piece.end.offset)
        for events in self._input_source.steps(piece.records):
            at.input = piece._replace(records=events.records).start
            batch, keys = events.decoded.batch, events.records.keys
            if cause := cause_in_records(self._context, self.number, self.detector, batch, keys):
                self._start_routing(cause, into)
                return None
            scored = self._score_input(events, into)
            if not self._is_repeated(scored):
                self._context.count(len(scored.records), scored.decoded, into)
            if rest := _rest(piece, int(scored.records.offsets[-1]) + 1, into):
                at.input = rest.start
                return rest
        at.input = piece.end
        return None

    def _take_inbox(self, piece: Piece, into: Transaction) -> Piece | None:
        for place in range(len(piece.records)):
            if place and into.full:
                return Piece(piece.records[place:], piece.end)
            self._take_record(piece.records[place : place + 1], into)
        return None

    def _take_record(self, records: RecordColumns, into: Transaction) -> None:
        """Take all the steps of one record of the inbox, since an offset cannot point into it."""
        for number, step in enumerate(self._inbox_source.steps(records)):
            if isinstance(step, Command):
                self._obey(step, into)
                continue
            if not self.routed:
                self._hand_over(into)
            if isinstance(step, Tick):
                self._tick(step.offset, step.time, into)
            elif isinstance(step, Events):
                if not number:  # A replay can change the limit only between two records.
                    self._renew_limit(int(records.offsets[0]), into)
                rejects = self._feed(step, 0, into, may_stop=False)[1]
                self._conclude(self._inbox_source, step, rejects, into)

    def _score_input(self, events: Events, into: Transaction) -> Events:
        """Returns the events that were scored: all, unless the transaction has filled up."""
        self._renew_limit(int(events.records.offsets[0]), into)
        taken, rejects = self._feed(events, 0, into, may_stop=True)
        if taken < len(events.decoded.batch):
            # An offset cannot point into a record, so the last one must be finished.
            (events,) = self._input_source.steps(events.records[: events.records_of(taken)])
            rejects += self._feed(events, taken, into, may_stop=False)[1]
        self._conclude(self._input_source, events, rejects, into)
        return events

    def _conclude(
        self, source: StepSource, events: Events, rejects: list[Reject], into: Transaction
    ) -> None:
        self._context.memory.update(self.number, self.detector.memory())
        if not self._is_repeated(events):
            self._write(list(source.letters(self._context.topics, events, rejects)), into)

    def _feed(
        self, events: Events, start: int, into: Transaction, *, may_stop: bool
    ) -> tuple[int, list[Reject]]:
        """Score the events from `start` on. Returns where it stopped, and the rejects."""
        taken, rejects = start, []
        for outcome in take_step(self.detector, events.after(start)):
            taken += outcome.taken
            rejects += [each._replace(origin=start + each.origin) for each in outcome.rejects]
            into.points += len(outcome.scores)
            if not self._is_repeated(events):
                self._publish(outcome, into)
            if may_stop and taken and into.full:
                break
        return taken, rejects

    def _is_repeated(self, events: Events) -> bool:
        """True if they were scored before the state was lost, and so give no output now."""
        return events.history and self._at.history.repeated

    def _renew_limit(self, offset: int, into: Transaction) -> None:
        memory = self._context.memory
        memory.update(self.number, self.detector.memory())
        if (limit := memory.new_limit(self.number, self.detector.memory_limit)) is not None:
            self._take_logged(MemoryLimit(offset, limit), into)

    def _tick(self, offset: int, now: float, into: Transaction) -> None:
        partition, when = self._context.paged
        paged = partition != self.number and now - when < PAGE_SECONDS
        outcome, self._ticked = self._take_logged(Tick(offset, now, paged), into), now
        if any(alert.kind == "silence" and alert.severity == "page" for alert in outcome.alerts):
            self._context.paged = self.number, now

    def _take_logged(self, step: Logged, into: Transaction) -> Outcome:
        (outcome,) = take_step(self.detector, step)
        if outcome.changed:
            into.points += len(outcome.scores)
            self._publish(outcome, into)
            self.checkpointer.log(step, into)
            self._context.memory.update(self.number, self.detector.memory())
        return outcome

    def _obey(self, command: Command, into: Transaction) -> None:
        command = command if self.routed else structs.replace(command, offset=self._at.input.offset)
        self._renew_limit(command.offset, into)
        (outcome,) = take_step(self.detector, command)
        self._context.memory.update(self.number, self.detector.memory())
        self._publish(outcome, into)
        self._at.inbox = self._at.inbox.at(command.inbox_offset + 1)  # A turn may come next.
        if command.kind == entries.FORGET:
            self.checkpointer.note_forgotten(command.inbox_offset)
            if outcome.changed:
                log.info("Partition %d has forgotten a series, as asked.", self.number)
                self._context.placement.adopt(self.number, self.detector.keys(taught=False))
        if not self.routed:  # A routed detector's replay reads the inbox again anyway.
            self.checkpointer.log(command, into)
            # A restore holds the whole log in memory, so this brings a checkpoint nearer.
            self.checkpointer.note_read(2 * len(command.value))

    def _publish(self, outcome: Outcome, into: Transaction) -> None:
        settings, partitions = self._context.settings, self._context.topics.alert_partitions
        if keys := list(map(str.encode, outcome.pending.column("key"))):
            values = encode_all(settings, outcome.pending.stream())
            self._write(by_key(settings.alerts_topic, partitions, keys, *values), into)
        into.afterwards.append(self._context.metrics.tally(outcome))

    def _write(self, output: list[Outgoing] | list[Parcel], into: Transaction) -> None:
        into.add(output)
        self._published |= bool(output)

    def _add_offsets(self, into: Transaction) -> None:
        unfinished = self._at.inbox.offset - self.unscored[self._inbox].offset
        into.offsets[self._inbox] = Committed(
            self._at.inbox, str(self.checkpointer.note), unfinished
        )
        if not self.routed:
            note = self._context.placement.note(self.number)
            into.offsets[self._input] = Committed(self._at.input, note)

    def _hand_over(self, into: Transaction) -> None:
        """Leave the input to the routers, and tell them which series have their home here."""
        at, store = self._at, self._context.topics.router_state
        for prefix, taught in ((entries.RESIDENTS, False), (entries.TAUGHT, True)):
            lists = listing(prefix, self.number, self.detector.keys(taught=taught))
            into.add(record(store, key, value) for key, value in lists)
        handover = Handover(at.input.offset, at.history.end, at.history.repeated, at.input.topic_id)
        into.add([record(store, entries.HANDOVER + b"%d" % self.number, seal(handover))])
        self._add_offsets(into)
        at.routed = True
        self.checkpointer.log_turn(self.detector, at, into)


def _rest(piece: Piece, done: int, into: Transaction) -> Piece | None:
    """The records from the offset `done` on, if they must wait for the next round."""
    if into.full and (records := piece.records.split(done)[1]):
        return Piece(records, piece.end)
    return None


def _names_differently(reading: dict[str, Any], settings: InputSettings) -> bool:
    """Whether a record may now give other keys than it did under a checkpoint's `reading`."""
    if reading.get("format") == "otlp" and "key_labels" not in reading:
        return True  # Release 0.1.0 wrote it, whose keys had no scope.
    before = build(InputSettings, reading)
    return any(getattr(before, name) != getattr(settings, name) for name in NAMING)
