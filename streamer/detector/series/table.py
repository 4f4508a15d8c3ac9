"""The series table: from a key to its slot, and from a slot to its group and row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import count, islice, repeat

import numpy as np

from streamer.config.detector import DetectorSettings
from streamer.config.model import MAX_FEATURES
from streamer.detector.series.groups import Group, Places, raw, supplied_features, with_room
from streamer.detector.series.patterns import Patterns, is_named_as_counter
from streamer.detector.series.state import FLEET, POLICY, SERIES, Note
from streamer.events import Indices, Records

MAX_FEATURE_SETS = 256  # in use at one time, which bounds the number of pools
WAITING = 1024  # new keys that are given rows beyond the room that is left
NO_SLOTS = np.zeros(0, np.int64)
BLANK = raw(np.zeros(1, SERIES))


@dataclass
class Stored:
    """What the store holds, as of the last dump or load."""

    generation: int = 0
    # The head's entry for each block that the next snapshot may keep, by group and block.
    blocks: dict[tuple[int, int], tuple[int, ...]] = field(default_factory=dict)
    chunks: set[str] = field(default_factory=set)


class Table:
    """A new key gets a slot at once, and keeps it if the intake admits one of its events.

    The numbers of slots, rows and groups differ with batching, so no output may depend on them.
    """

    def __init__(self, settings: DetectorSettings, partitions: int) -> None:
        self.rules = settings.resolved_rules()
        self._patterns = Patterns([rule.patterns for rule in self.rules])
        self.slots: dict[str, int] = {}
        self.places = Places()
        self.series = np.zeros(0, SERIES)
        self.keys = np.zeros(0, object)
        self.labels = np.zeros(0, object)  # of the first event, for records that have no event
        self.groups: dict[int, Group] = {}
        self._numbers: dict[tuple[int, tuple[str, ...]], int] = {}
        self.policies = np.zeros(1, POLICY)
        self.fleet = np.zeros(1, FLEET)
        self.fleet["room"] = settings.max_series
        self.fleet["budget"] = settings.false_pages_per_day / partitions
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

    def find(
        self, keys: Sequence[str], carried: Sequence[tuple[str, ...]] | None
    ) -> tuple[Indices, Indices]:
        """The slots of these events' keys, and those of them that are new.

        Stops short after too many new keys, or at an event whose group depends on what becomes
        of an earlier one.
        """
        slots = np.fromiter(map(self.slots.get, keys, repeat(-1)), np.int64, len(keys))
        if slots[slots.argmin()] >= 0:
            return slots, NO_SLOTS
        unknown = np.flatnonzero(slots < 0)
        strangers = [keys[index] for index in unknown.tolist()]
        if carried is None and len(self.rules) == 1:
            homes, placed = dict.fromkeys(strangers, self._home(0, ())), len(strangers)
        else:
            shapes = repeat(()) if carried is None else (carried[i] for i in unknown.tolist())
            homes, placed = self._homes(strangers, shapes)
        most = int(self.fleet["room"][0] - self.fleet["live"][0]) + WAITING
        if len(homes) > most:
            placed = strangers.index(next(islice(homes, most, None)))
            homes = dict(islice(homes.items(), most))
        if placed < len(unknown):
            slots, unknown = slots[: unknown[placed]], unknown[:placed]
        fresh = self.add(list(map(str, homes)), np.fromiter(homes.values(), np.int64))
        slots[unknown] = np.fromiter(map(self.slots.__getitem__, strangers), np.int64, len(unknown))
        return slots, fresh

    def _homes(
        self, keys: list[str], shapes: Iterator[tuple[str, ...]]
    ) -> tuple[dict[str, int], int]:
        homes: dict[str, int] = {}
        known: dict[tuple[int, tuple[str, ...]], int] = {}
        groups = len(self.groups)
        for index, choice in enumerate(zip(map(self.rule_of, keys), shapes, strict=False)):
            if (home := known.get(choice)) is None:
                home = known[choice] = self._home(*choice)
            crowded = home == -Note.TOO_MANY_FEATURES and len(self.groups) > groups
            if crowded or homes.setdefault(keys[index], home) != home:
                return homes, index
        return homes, len(keys)

    def _home(self, rule: int, carried: tuple[str, ...]) -> int:
        """The group for a new series, or minus the note that refuses it."""
        if (settings := self.rules[rule].settings) is None:
            return -Note.IGNORED
        supplied = supplied_features(settings, carried)
        if supplied != settings.required_features and (rule, supplied) not in self._numbers:
            sets = sum(map(_is_optional, self.groups.values()))
            if len(supplied) > MAX_FEATURES or sets >= MAX_FEATURE_SETS:
                return -Note.TOO_MANY_FEATURES
        return self.group(rule, supplied)

    def group(self, rule: int, supplied: tuple[str, ...], number: int | None = None) -> int:
        """The number of this group, which is made if need be."""
        if (rule, supplied) not in self._numbers:
            settings = self.rules[rule].settings
            assert settings is not None
            if number is None:
                number = next(number for number in count() if number not in self.groups)
            self.groups[number] = group = Group(rule, settings, supplied)
            self._numbers[rule, supplied] = number
            self.policies = with_room(self.policies, number + 1)
            self.policies[number] = group.policy()
        return self._numbers[rule, supplied]

    def add(self, keys: list[str], homes: Indices) -> Indices:
        slots = self.claim(keys)
        series = self.series
        series["guessed"][slots] = np.fromiter(map(is_named_as_counter, keys), np.bool_)
        for home in np.unique(homes).tolist():
            members = slots[homes == home]
            if home < 0:
                series["refusal"][members] = -home
            else:
                series["group"][members] = home
                series["row"][members] = self.groups[home].seat(members)
        return slots

    def claim(self, keys: list[str]) -> Indices:
        """Slots for these keys, in no group yet."""
        slots = self.places.take(len(keys))
        self.series = with_room(self.series, self.places.size)
        if (more := len(self.series) - len(self.keys)) > 0:
            self.keys = np.append(self.keys, np.empty(more, object))
            self.labels = np.append(self.labels, np.empty(more, object))
        self.keys[slots], self.labels[slots] = np.array(keys, object), None
        self.slots.update(zip(keys, slots.tolist(), strict=True))
        return slots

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
        series = raw(self.series)[slots].view(SERIES)
        self.fleet["live"] -= np.count_nonzero(series["seen"])
        self.fleet["load"] -= series["load"].sum()
        seated = series["refusal"] == 0
        for number in np.unique(series["group"][seated]).tolist():
            members = seated & (series["group"] == number)
            used = members & (series["seen"] > 0)
            self.groups[number].unseat(series["row"][members], series["row"][used])
        for key in self.keys[slots].tolist():
            del self.slots[key]
        self.keys[slots] = self.labels[slots] = None
        raw(self.series)[slots] = BLANK
        self.places.free += slots[::-1].tolist()
        self.prune()

    def prune(self) -> None:
        """Drop the groups that events brought about and no series is in."""
        for number, group in list(self.groups.items()):
            if not len(group.rows) and _is_optional(group):
                del self.groups[number], self._numbers[group.rule, group.supplied]


def _is_optional(group: Group) -> bool:
    return group.supplied != group.settings.required_features
