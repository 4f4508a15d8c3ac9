"""The series table: from a key to its slot, and from a slot to its group and row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count, islice, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.config.model import MAX_FEATURES
from streamer.detector.mutes import Mutes
from streamer.detector.scoring.pool import Pool
from streamer.detector.series.patterns import (
    is_named_as_percentage,
    named_kind,
    shared_patterns,
)
from streamer.detector.series.points import Note
from streamer.detector.series.policy import Policy
from streamer.detector.series.record import Fleet, Series
from streamer.detector.table.arrays import Places, raw, runs, with_room
from streamer.detector.table.groups import Group, Home, supplied_features
from streamer.detector.table.nursery import Nursery
from streamer.detector.table.sizes import SERIES_BYTES
from streamer.events import Indices, Keys, Records

MAX_FEATURE_SETS = 256  # This many can be in use at one time, which bounds the number of pools.
WAITING = 1024  # This many new keys can get a slot in one round, beyond the room that is left.
NO_LIMIT = 1 << 62
NO_SLOTS = np.zeros(0, np.int64)
BLANK = raw(np.zeros(1, Series.dtype))
# The records of a series' writers, and the last histogram of each by its serial number.
StoredRoster = tuple[bytes, dict[int, bytes]]


@dataclass
class Stored:
    """What the store holds, as of the last dump or load."""

    generation: int = 0
    # The head's entry for each block that the next snapshot may keep, by its place.
    blocks: dict[tuple[int, str, int], tuple[Any, ...]] = field(default_factory=dict)
    chunks: set[str] = field(default_factory=set)
    journalled: bool = False  # True if it has a journal, which a further snapshot would fold in.


class Found(NamedTuple):
    slots: Indices  # The slot of each event. It may stop short of the last event.
    strangers: Indices = NO_SLOTS  # The events whose key was unknown.
    claimed: Indices = NO_SLOTS  # The slots that were claimed for those keys.


class Table:
    """A new key gets a slot at once. It keeps it, and gets a row, if an event of it is admitted.

    The numbers of slots, rows and groups differ with batching, so no output may depend on them.
    """

    def __init__(self, settings: DetectorSettings, partitions: int) -> None:
        self.rules = settings.resolved_rules()
        self._patterns = shared_patterns(tuple(rule.patterns for rule in self.rules))
        self.slots: dict[str, int] = {}
        self._all_known = False  # Whether the last lookup met no new key.
        self.places = Places()
        self.series = np.zeros(0, Series.dtype)
        self.keys = np.zeros(0, object)
        # The labels of each series' first event go on the records that are about no one event.
        self.labels = np.zeros(0, object)
        self.tallies = np.zeros(0, object)  # The bytes of a histogram's `BucketTally`, or None.
        self.rosters = np.zeros(0, object)  # The `StoredRoster` of a series' writers, or None.
        self.groups: dict[int, Group] = {}
        self._numbers: dict[Home, int] = {}
        self.has_optional_features = False  # Whether any group is `optional`.
        self.policies = np.zeros(1, Policy.dtype)
        self.fleet = np.zeros(1, Fleet.dtype)
        self.fleet["room"], self.fleet["memory_limit"] = settings.max_series, NO_LIMIT
        self.fleet["budget"] = settings.false_pages_per_day / partitions
        self.mutes = Mutes()
        self.has_taught = False  # While this is False, no series is `taught`.
        self.stored = Stored()

    @property
    def used(self) -> Records:
        """The slots that have been handed out. Those that are free again are all zeros."""
        return self.series[: self.places.size]

    def live(self) -> Indices:
        return self.oldest_first(np.flatnonzero(self.used["seen"]))

    def oldest_first(self, slots: Indices) -> Indices:
        return slots[np.argsort(self.series["born"][slots])]

    def rule_of(self, key: str) -> int:
        return (self._patterns.first(key) or 0) if len(self.rules) > 1 else 0

    def by_group(self, slots: Indices) -> Iterator[tuple[Group, Indices]]:
        """Each group that these slots are in, with the places of its members among them."""
        numbers = self.series["group"][slots]
        return ((self.groups[numbers[members[0]]], members) for members in runs(numbers))

    def model_of(self, slot: int) -> tuple[Pool, int]:
        """The pool and row of a series' model, to read from. A newcomer's is made for the call."""
        pool, row = self.groups[self.series["group"][slot]].pool, int(self.series["row"][slot])
        return (pool.grown(row), 0) if isinstance(pool, Nursery) else (pool, row)

    def bytes_of(self, slots: Indices) -> Indices:
        row_bytes = self.policies["row_bytes"][self.series["group"][slots]]
        return np.asarray(self.series["size"][slots] + row_bytes)

    def spare_bytes(self) -> int:
        """The memory of the slots and rows that are free again, which arrays do not give back."""
        rows = sum(len(group.rows.free) * group.pool.row_bytes for group in self.groups.values())
        return rows + len(self.places.free) * self.series.itemsize

    def recount(self) -> None:
        """Work out the fleet's sums, after series were put in without the intake."""
        slots = np.flatnonzero(self.used["seen"])
        self.fleet["live"], self.fleet["memory"] = len(slots), self.bytes_of(slots).sum()
        self.fleet["load"] = self.used["rate"]["load"].sum()
        self.has_taught = bool(self.used["taught"].any())

    def find(self, keys: Sequence[str], carried: Sequence[tuple[str, ...]] | None) -> Found:
        """Look up the keys of these events, and claim a slot for each one that is new.

        It stops short after too many new keys, and at an event whose group depends on what becomes
        of an earlier one.
        """
        if isinstance(keys, Keys) and len(keys.names) < len(keys):
            slots = self._look_up(keys.names)[keys.codes]
        else:
            slots = self._look_up(keys)
        self._all_known = slots[slots.argmin()] >= 0
        if self._all_known:
            return Found(slots)
        unknown = np.flatnonzero(slots < 0)
        strangers = [keys[index] for index in unknown.tolist()]
        if carried is None and len(self.rules) == 1:
            homes, placed = dict.fromkeys(strangers, self._nursery(0, ())), len(strangers)
        else:
            shapes = repeat(()) if carried is None else (carried[i] for i in unknown.tolist())
            homes, placed = self._nurseries(strangers, shapes)
        fleet = self.fleet[0]
        fitting = max(0, fleet["memory_limit"] - fleet["memory"]) // SERIES_BYTES
        most = int(min(fleet["room"] - fleet["live"], fitting)) + WAITING
        if len(homes) > most:
            placed = strangers.index(next(islice(homes, most, None)))
            homes = dict(islice(homes.items(), most))
        if placed < len(unknown):
            slots, unknown = slots[: unknown[placed]], unknown[:placed]
        new_keys, numbers = list(map(str, homes)), np.fromiter(homes.values(), np.int64)
        claimed, series = self.claim(new_keys), self.series
        series["kind"][claimed] = np.fromiter(map(named_kind, new_keys), np.int8)
        series["group"][claimed] = np.maximum(numbers, 0)
        series["refusal"][claimed] = np.maximum(-numbers, 0)
        slots[unknown] = np.fromiter(map(self.slots.__getitem__, strangers), np.int64, len(unknown))
        return Found(slots, unknown, claimed)

    def _look_up(self, keys: Sequence[str]) -> Indices:
        """The slot of each key, or -1."""
        if self._all_known and len(keys) > 1:
            # This way is quicker, but it is wasted if any key is new.
            try:
                return np.fromiter(itemgetter(*keys)(self.slots), np.int64, len(keys))
            except KeyError:
                pass
        return np.fromiter(map(self.slots.get, keys, repeat(-1)), np.int64, len(keys))

    def _nurseries(
        self, keys: list[str], shapes: Iterator[tuple[str, ...]]
    ) -> tuple[dict[str, int], int]:
        """The nursery of each key, and the number of events for which that is certain."""
        homes: dict[str, int] = {}
        known: dict[tuple[int, tuple[str, ...]], int] = {}
        groups = len(self.groups)
        for index, choice in enumerate(zip(map(self.rule_of, keys), shapes, strict=False)):
            if (home := known.get(choice)) is None:
                home = known[choice] = self._nursery(*choice)
            # A group made in this round is dropped again if none of its events is admitted.
            crowded = home == -Note.TOO_MANY_FEATURES and len(self.groups) > groups
            if crowded or homes.setdefault(keys[index], home) != home:
                return homes, index
        return homes, len(keys)

    def _nursery(self, rule: int, carried: tuple[str, ...]) -> int:
        """The number of the group for a new series, or minus the note that refuses it."""
        if (settings := self.rules[rule].settings) is None:
            return -Note.IGNORED
        home = Home(rule, supplied_features(settings, carried), nursery=True)
        if home.supplied != settings.required_features and home not in self._numbers:
            sets = {group.home[:2] for group in self.groups.values() if group.optional}
            if len(home.supplied) > MAX_FEATURES or len(sets - {home[:2]}) >= MAX_FEATURE_SETS:
                return -Note.TOO_MANY_FEATURES
        return self.group(home)

    def group(self, home: Home, number: int | None = None) -> int:
        """The number of this group, which is made if need be."""
        if home not in self._numbers:
            settings = self.rules[home.rule].settings
            assert settings is not None
            if number is None:
                # Nurseries come and go. With odd numbers, they leave the others' numbers alone.
                number = next(n for n in count(int(home.nursery), 2) if n not in self.groups)
            self.groups[number], self._numbers[home] = Group(home, settings), number
            self.has_optional_features |= self.groups[number].optional
            self.policies = with_room(self.policies, number + 1)
            self.policies[number] = self.groups[number].policy()
        return self._numbers[home]

    def claim(self, keys: list[str]) -> Indices:
        """Slots for these keys, in no group yet."""
        slots = self.places.take(len(keys))
        self.series = with_room(self.series, self.places.size)
        if (more := len(self.series) - len(self.keys)) > 0:
            self.keys = np.append(self.keys, np.empty(more, object))
            self.labels = np.append(self.labels, np.empty(more, object))
            self.tallies = np.append(self.tallies, np.empty(more, object))
            self.rosters = np.append(self.rosters, np.empty(more, object))
        self.keys[slots], self.labels[slots] = np.array(keys, object), None
        self.slots.update(zip(keys, slots.tolist(), strict=True))
        return slots

    def seat(self, slots: Indices, number: int) -> Indices:
        """Give these series rows in this group."""
        rows = self.groups[number].seat(slots)
        self.series["group"][slots], self.series["row"][slots] = number, rows
        return rows

    def settle(self, admitted: Indices, grown: Indices) -> None:
        """Seat the new series in their nurseries, then give the grown ones their models."""
        for nursery, members in self.by_group(admitted):
            self.seat(admitted[members], self.group(nursery.home))
        for nursery, members in self.by_group(grown):
            assert isinstance(nursery.pool, Nursery)
            old_rows = self.series["row"][grown[members]]
            number = self.group(nursery.home._replace(nursery=False))
            rows, pool = self.seat(grown[members], number), self.groups[number].pool
            assert isinstance(pool, Pool)
            nursery.pool.hand_over(old_rows, pool, rows)
            named = map(is_named_as_percentage, self.keys[grown[members]].tolist())
            percentages = rows[np.fromiter(named, np.bool_)]
            pool.tracks["extent"]["percentage"][percentages] = True
            pool.note_written(percentages, "tracks")
            nursery.unseat(old_rows)

    def refeature(self, slot: int, carried: tuple[str, ...]) -> None:
        """Drop a series' model, and start it afresh with the features that an event carries."""
        slots = np.array([slot])
        group, before = self.groups[self.series["group"][slot]], self.bytes_of(slots)
        group.unseat(self.series["row"][slots])
        self._prune()
        if (number := self._nursery(group.home.rule, carried)) < 0:
            number = self._nursery(group.home.rule, ())
        self.seat(slots, number)
        series = self.series[slot]
        series["newcomer"] = series["moved"] = series["dirty"] = True
        self.fleet["memory"] += self.bytes_of(slots) - before

    def digests(self, slots: Indices) -> Records:
        """A hash of each key, worked out when it is first needed."""
        digests = self.series["digest"]
        if len(missing := slots[digests[slots] == 0]):
            missing = np.unique(missing)
            texts = (key.encode(errors="surrogatepass") for key in self.keys[missing].tolist())
            hashes = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
            digests[missing] = np.frombuffer(hashes, "<u8")
        return np.asarray(digests[slots])

    def remove(self, slots: Indices) -> None:
        """Erase series that were admitted."""
        self.fleet["live"] -= len(slots)
        self.fleet["memory"] -= self.bytes_of(slots).sum()
        self.fleet["load"] -= self.series["rate"]["load"][slots].sum()
        for group, members in self.by_group(slots):
            group.unseat(self.series["row"][slots[members]])
        self.release(slots)

    def release(self, slots: Indices) -> None:
        """Free slots that have no row."""
        for key in self.keys[slots].tolist():
            del self.slots[key]
        self.keys[slots] = self.labels[slots] = self.tallies[slots] = self.rosters[slots] = None
        raw(self.series)[slots] = BLANK
        self.places.give_back(slots)
        self._prune()

    def _prune(self) -> None:
        """Drop the groups that no series is in, which frees their memory and their features."""
        for number, group in list(self.groups.items()):
            if not len(group.rows):
                del self.groups[number], self._numbers[group.home]
        self.has_optional_features = any(group.optional for group in self.groups.values())
