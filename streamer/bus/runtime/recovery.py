"""Taking up a partition: load its checkpoint, then replay in silence to the committed offset.

Each recovery is a generator that yields often, so that the worker can stay in its group
and score its other partitions meanwhile.
"""

import logging
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from streamer.bus.client.connection import partition_count
from streamer.bus.client.member import Member
from streamer.bus.client.reader import Reader
from streamer.bus.client.records import Records
from streamer.bus.routing.router import Homes, Router, Source
from streamer.bus.runtime import state
from streamer.bus.runtime.context import Context
from streamer.bus.runtime.intake import decode, keyed_by_series
from streamer.bus.runtime.scorer import UNKEYED, Scorer
from streamer.bus.runtime.state import Handover, Manifest, Stored, Tick, entries, unseal
from streamer.config.detector import DetectorSettings
from streamer.config.fields import build, fields
from streamer.config.settings import Settings
from streamer.detector import Detector, snapshots
from streamer.errors import StreamerError
from streamer.formats.decoder import Decoder
from streamer.formats.packing import unpack

log = logging.getLogger(__name__)
PROGRESS_SECONDS = 5.0
SAMPLE = 100  # offsets at each end of each partition


class Recovery:
    def __init__(self, context: Context, member: Member, reader: Reader) -> None:
        self.context, self._member, self._reader = context, member, reader

    def scorer(self, number: int) -> Generator[None, None, Scorer]:
        topics, started = self.context.topics, time.monotonic()
        # Once these are stable, so is all that the last owner wrote.
        sources = topics.input(number), topics.routed(number)
        committed = {source: self._member.committed(source) for source in sources}
        stored: Stored = {}
        yield from self._show(number, self._read(topics.state(number), stored))
        if stored:
            scorer, ticks = self._load(number, stored)
            stored.clear()
            target = committed[sources[scorer.at.routed]]
            yield from self._show(number, self._replay(scorer, ticks, target))
            series, seconds = len(scorer.detector.keys()), time.monotonic() - started
            log.info("Partition %d is restored: %d series in %.2f s.", number, series, seconds)
        else:
            scorer = self._first_start(number, committed)
            log.info("Partition %d starts at offset %d.", number, scorer.at.input_offset)
        self.context.metrics.restoring(number, 1)
        return scorer

    def router(self) -> Generator[None, None, Router | None]:
        """None until every partition has been handed over."""
        topics = self.context.topics
        stored: Stored = {}
        for _ in self._read(topics.router_state, stored):
            yield
        handovers = {int(name): entry for name, entry in entries(stored, state.HANDOVER, Handover)}
        if len(handovers) < topics.partitions:
            return None
        saved = dict(entries(stored, state.PROGRESS, dict[int, int])).get(b"", {})
        sources = {}
        for number in sorted(handovers.keys() | saved.keys()):
            handover = handovers.get(number, Handover(0, 0))
            source = self.source(number)
            source.position = max(source.position, handover.offset, saved.get(number, 0))
            sources[topics.input(number)] = replace(source, history_end=handover.history_end)
        residents: dict[int, int] = {}
        for name, series in entries(stored, state.RESIDENTS, bytes):
            home = int(name.split(b"/")[0])
            residents |= dict.fromkeys(np.frombuffer(series, "<i8").tolist(), home)
        return Router(self.context, sources, Homes(topics.partitions, residents))

    def source(self, number: int) -> Source:
        return Source(self._member.committed(self.context.topics.input(number)) or 0)

    def cause_to_route(self) -> str | None:
        """Why a partition may not be scored where it is, if that can be told beforehand."""
        settings, topics = self.context.settings, self.context.topics
        if (
            partition_count(self.context.admin, settings.input_topic, "input_topic")
            > topics.partitions
        ):
            if settings.route == "never":
                raise StreamerError(
                    f"The topic {settings.input_topic!r} has gained partitions, so its series have "
                    "moved. Set route to auto, which takes each to the window that it has."
                )
            return "The input has gained partitions"
        if settings.route == "always":
            return "The setting route is always"
        if topics.compacted:
            return "The input is compacted and cannot be replayed"
        return UNKEYED if topics.checks_keys and self._unkeyed else None

    @cached_property
    def _unkeyed(self) -> bool:
        """By a sample of every partition, lest keyed ones run ahead through a mixed backlog."""
        topics, decoder = self.context.topics, Decoder(self.context.settings)
        inputs = list(map(topics.input, range(topics.partitions)))
        firsts = self._offsets(inputs, OffsetSpec.EARLIEST)
        for source, end in self._offsets(inputs, OffsetSpec.LATEST, "read_committed").items():
            for start in {firsts[source], max(firsts[source], end - SAMPLE)}:
                for records in self._reader.span(source, start, min(start + SAMPLE, end)):
                    if records and not keyed_by_series(
                        decode(decoder, records).batch, records.keys
                    ):
                        return True
        return False

    def _read(self, partition: TopicPartition, stored: Stored) -> Iterator[float]:
        start, end = self._bounds(partition)
        for records in self._reader.span(partition, start, end):
            for key, value in zip(records.keys, records.values, strict=True):
                if value is None:
                    stored.pop(key or b"", None)
                else:
                    stored[key or b""] = value
            yield self._share(partition, start, end) / 2

    def _first_start(self, number: int, committed: dict[TopicPartition, int | None]) -> Scorer:
        settings, topics = self.context.settings, self.context.topics
        (first, end), (first_routed, _) = map(self._bounds, committed)
        offset, routed_offset = committed.values()
        at = Manifest(
            settings.input_topic,
            first if offset is None else offset,
            max(first_routed, routed_offset or 0),
            routed=False,
            history_end=end if settings.learn_history else 0,
            reading={},
            head=b"",
        )
        scorer = Scorer(self.context, number, Detector(settings, partitions=topics.partitions), at)
        scorer.urgent = True  # or a restart would not know where to replay from
        return scorer

    def _load(self, number: int, stored: Stored) -> tuple[Scorer, list[Tick]]:
        chunks = {
            key.removeprefix(state.CHUNK).decode(errors="replace"): value
            for key, value in stored.items()
            if key.startswith(state.CHUNK)
        }
        try:
            at = unseal(stored.get(state.MANIFEST, b""), Manifest, state.MANIFEST)
            if at.input_topic != self.context.settings.input_topic:
                raise StreamerError(
                    f"It holds the series of {at.input_topic!r}. Use another group."
                )
            scorer = Scorer(self.context, number, snapshots.load(at.head, chunks), at)
            ticks = [tick for _, tick in entries(stored, state.TICK, Tick)]
        except StreamerError as error:
            partition = _name(self.context.topics.state(number))
            raise StreamerError(f"Cannot restore {partition}. {error}") from None
        scorer.size, scorer.ticks = sum(map(len, stored.values())), len(ticks)
        return scorer, ticks

    def _replay(self, scorer: Scorer, logged: list[Tick], committed: int | None) -> Iterator[float]:
        at, detector, ticks = scorer.at, scorer.detector, deque(logged)
        source = scorer.inbox if at.routed else scorer.input
        start = scorer.offsets[source]
        end = max([start, committed or 0, *(tick.offset for tick in ticks)])
        if committed is None or committed < end:
            log.warning(
                "The group's offset in %s has expired or was moved back. Going on from %d, "
                "where the stored state ends.",
                *(_name(source), end),
            )
        then = {name: getattr(detector.settings, name) for name in fields(DetectorSettings)}
        decoder = Decoder(build(Settings, then | at.reading))

        def feed(records: Records) -> None:
            if at.routed:
                kinds = state.EVENTS, state.HISTORY
                pairs = zip(records.keys, records.values, strict=True)
                batch = unpack([value or b"" for key, value in pairs if key in kinds])
            else:
                batch = decode(decoder, records).batch
            if len(batch):
                detector.feed(batch, quiet=True)

        span = self._reader.span(source, start, min(end, self._bounds(source)[1]))
        for records in span:
            scorer.taken += len(records.data)
            while ticks and records and ticks[0].offset <= records.offsets[-1]:
                before, records = records.split(ticks[0].offset)
                feed(before)
                _repeat(detector, [ticks.popleft()])
            feed(records)
            yield (1 + self._share(source, start, end)) / 2
        _repeat(detector, ticks)
        setattr(at, "routed_offset" if at.routed else "input_offset", end)
        scorer.stale = end > start or bool(logged)
        scorer.urgent = source in self._reader.jumped
        self._reader.jumped.clear()

    def _show(self, number: int, steps: Iterator[float]) -> Iterator[None]:
        said = time.monotonic()
        for share in steps:
            self.context.metrics.restoring(number, share)
            if time.monotonic() - said >= PROGRESS_SECONDS:
                log.info("Partition %d is %d%% restored.", number, 100 * share)
                said = time.monotonic()
            yield

    def _share(self, partition: TopicPartition, start: int, end: int) -> float:
        return min((self._reader.positions[partition] - start) / (end - start), 1)

    def _bounds(self, partition: TopicPartition) -> tuple[int, int]:
        """The end is the high watermark: what lies behind an open transaction may yet count."""
        specs = OffsetSpec.EARLIEST, OffsetSpec.LATEST
        first, end = (self._offsets([partition], spec)[partition] for spec in specs)
        return first, end

    def _offsets(
        self, partitions: list[TopicPartition], spec: int, isolation: str = "read_uncommitted"
    ) -> dict[TopicPartition, int]:
        found = self.context.admin.list_partition_offsets(
            dict.fromkeys(partitions, spec), isolation
        )
        return {partition: entry.offset for partition, entry in found.items()}


def _repeat(detector: Detector, ticks: Iterable[Tick]) -> None:
    for tick in ticks:
        detector.tick(tick.time, paged=tick.paged, quiet=True)


def _name(partition: TopicPartition) -> str:
    return f"{partition.topic}[{partition.partition}]"
