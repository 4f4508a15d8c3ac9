"""Teaching a group history, without its input topic.

The history is learned here, in a detector of the command's own. Only the finished models travel,
as lessons in the inboxes of the detectors that will get their series' live events. So the workers
spend no time on the history, and an interrupted command has taught each series all or nothing.
"""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streamer.bus.commands.destinations import Destinations
from streamer.bus.commands.inboxes import Inboxes
from streamer.bus.commands.replicas import Replicas
from streamer.bus.routing.packets import PACKET_BYTES
from streamer.bus.state import entries
from streamer.bus.state.entries import LessonEntry, seal
from streamer.config.detector import MOST_SERIES, DetectorSettings
from streamer.config.settings import RunSettings
from streamer.detector import Detector, Outcome, lessons, snapshots
from streamer.detector.lessons import Coverage, Effect
from streamer.detector.table.arrays import runs
from streamer.errors import StreamerError
from streamer.events import Batch
from streamer.wording import counted

log = logging.getLogger(__name__)
ATTEMPTS = 2  # A second is needed if the group starts to route while the lessons are on their way.
COPIES_BYTES = 1_000_000_000  # that the copies of series without a known partition may take in all


class Holdings:
    """Which series a group holds, and where."""

    def __init__(self, replicas: Replicas, settings: RunSettings) -> None:
        self.series: dict[str, dict[int, Coverage]] = defaultdict(dict)  # by key and partition
        self.settings: DetectorSettings = settings  # of its detectors, once it has run
        self.input_topic = settings.input_topic
        for number in range(replicas.partitions):
            detector, input_topic = replicas.restore(number)
            for key, coverage in lessons.coverages(detector).items():
                self.series[key][number] = coverage
            if input_topic:
                self.settings, self.input_topic = detector.settings, input_topic
            self.mutes = detector.mutes
        self.series = dict(self.series)

    def best(self, key: str) -> int | None:
        """The partition with the series' live model, or else with a copy that it was taught."""
        copies = self.series.get(key, {})
        return max(copies, key=lambda n: (not copies[n].taught, copies[n].last), default=None)

    def live_homes(self) -> dict[str, int]:
        homes = ((key, self.best(key) or 0) for key in self.series)
        return {key: home for key, home in homes if not self.series[key][home].taught}


class Teacher:
    """Call `feed` with all of the history, in order, and then `deliver`."""

    def __init__(
        self, inboxes: Inboxes, replicas: Replicas, settings: RunSettings, replace: bool
    ) -> None:
        self._inboxes, self._replicas, self._settings = inboxes, replicas, settings
        self._replace = replace
        self._holdings = Holdings(replicas, settings)
        self._destinations = Destinations(replicas, settings, self._holdings.input_topic)
        self.group_settings = self._holdings.settings
        room = min(self.group_settings.max_series * replicas.partitions, MOST_SERIES)
        self._learner = Detector(self.group_settings, max_series=room, publish="flagged", watch=())
        for mute in self._holdings.mutes:
            self._learner.mute(mute)
        # For each key of the history: the time up to which its events have been learned before.
        self._learned_until: dict[str, float] = {}
        self._resumed: set[str] = set()
        self._sources: dict[int, Detector] = {}  # of the models that are resumed, by partition

    def feed(self, batch: Batch) -> Iterator[Outcome]:
        if self._holdings.series and not self._replace:
            batch = self._unlearned(batch)
        return self._learner.feed_in_parts(batch, quiet=True)

    def deliver(self, seconds: float) -> dict[Effect, list[str]]:
        """Send the lessons, and see that they are in place. Returns the keys, by their effect."""
        self._sources.clear()
        histories = lessons.coverages(self._learner)
        effects: dict[Effect, list[str]] = {effect: [] for effect in Effect}
        effects[Effect.KNOWN] = [key for key in self._already_learned() if key not in histories]
        due = self._due(histories, self._replace)
        for key, history in histories.items():
            best = self._holdings.best(key)
            held = None if key in due or best is None else self._holdings.series[key][best]
            effects[lessons.effect(history, held)].append(key)
        for _ in range(ATTEMPTS):
            if due:
                self._inboxes.send(entries.LESSON, self._lessons(due))
                self._inboxes.confirmed(seconds)
                self._holdings = Holdings(self._replicas, self._settings)
                due = self._due({key: histories[key] for key in due}, replace=False)
        if due:
            raise StreamerError(
                f"The group has no room for {counted(len(due), 'series')}, such as "
                f"{next(iter(due))!r}. Raise max_series or max_memory, and run this again."
            )
        return effects

    def _already_learned(self) -> Iterator[str]:
        return (key for key, time in self._learned_until.items() if time > -math.inf)

    def _unlearned(self, batch: Batch) -> Batch:
        """A history that starts later than a series did is added to the end of its model.

        One that starts earlier knows more than the model does, and is learned afresh.
        """
        until, size = self._learned_until, len(batch)
        firsts = dict(zip(reversed(batch.keys), range(size - 1, -1, -1), strict=True))
        for key in firsts.keys() - until.keys():
            until[key] = -math.inf
            if (home := self._holdings.best(key)) is not None:
                held = self._holdings.series[key][home]
                until[key] = held.last if held.first < batch.times[firsts[key]] else -math.inf
        floors = np.fromiter(map(until.__getitem__, batch.keys), np.float64, size)
        if not (floors > -math.inf).any():
            return batch
        batch = batch.select(np.flatnonzero(~(batch.times <= floors)))
        by_home = defaultdict(list)
        for key in dict.fromkeys(batch.keys):
            if until[key] > -math.inf and key not in self._resumed:
                self._resumed.add(key)
                by_home[self._holdings.best(key) or 0].append(key)
        for home, keys in by_home.items():
            if home not in self._sources:
                self._sources[home] = self._replicas.restore(home).detector
            lessons.adopt(self._learner, lessons.lesson(self._sources[home], keys))
        return batch

    def _due(self, histories: dict[str, Coverage], replace: bool) -> dict[str, tuple[int, ...]]:
        """The partitions that still need each series' lesson. Other series are left out."""
        holdings, live = self._holdings, self._holdings.live_homes()
        homes = self._destinations.of(list(histories), live)
        if self._too_many_to_copy([key for key in histories if key not in homes]):
            log.warning("Too many series have no known partition, so the group will now route.")
            self._destinations.routing = True
            self._inboxes.send(entries.ROUTE, ((n, b"") for n in range(self._inboxes.partitions)))
            homes = self._destinations.of(list(histories), live)
        due = {}
        for key, history in histories.items():
            copies = holdings.series.get(key, {})
            places = {homes[key]} if key in homes else set(range(self._inboxes.partitions))
            needy = (
                number
                for number in sorted(places if key in live else places | copies.keys())
                if lessons.effect(history, copies.get(number), replace) is Effect.TAUGHT
            )
            if partitions := tuple(needy):
                due[key] = partitions
        return due

    def _too_many_to_copy(self, unplaced: list[str]) -> bool:
        """A series whose partition is unknown goes to all of them, while that is affordable."""
        size = lessons.sizes(self._learner, unplaced).sum() * self._inboxes.partitions
        if size <= COPIES_BYTES and len(unplaced) <= self.group_settings.max_series / 2:
            return False
        if self._settings.route == "never":
            raise StreamerError(
                f"The partitions of {counted(len(unplaced), 'series')} are unknown, and route is "
                "never. Let the group see each of them once, and then run this with --replace."
            )
        return True

    def _lessons(self, due: dict[str, tuple[int, ...]]) -> Iterator[tuple[int, bytes]]:
        by_partitions = defaultdict(list)
        for key, partitions in due.items():
            by_partitions[partitions].append(key)
        for partitions, keys in by_partitions.items():
            packets = lessons.sizes(self._learner, keys).cumsum() // (PACKET_BYTES * 3 // 4)
            for members in runs(packets):
                for value in self._sealed([keys[index] for index in members.tolist()]):
                    yield from ((number, value) for number in partitions)

    def _sealed(self, keys: list[str]) -> Iterator[bytes]:
        snapshot = snapshots.dump(lessons.lesson(self._learner, keys))
        value = seal(LessonEntry(snapshot.head, snapshot.chunks, self._replace))
        if len(value) <= PACKET_BYTES:
            yield value
        elif len(keys) > 1:
            for half in (keys[: len(keys) // 2], keys[len(keys) // 2 :]):
                yield from self._sealed(half)
        else:
            raise StreamerError(
                f"The model of {keys[0]!r} takes {len(value):,} bytes, and one that is taught may "
                f"take {PACKET_BYTES:,}. Give it a smaller window."
            )
