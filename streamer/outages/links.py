"""Which incidents belong together.

An incident is linked to earlier ones that share a trait, if it opens soon after the last of them
and before they have all ended. An outage is all that is linked, directly or through others. A label
that everything carries, such as `env="prod"`, links nothing by itself.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from streamer.outages.incident import Incident

HOUR = 3600.0
TOGETHER = 600.0  # Incidents that open within this many seconds have opened together.
ONGOING = 12 * HOUR  # For this long, an open incident draws in others with its very symptom.
SLOWEST = 48 * HOUR  # A daily series is found silent within this time of the others.
SKEW = 60.0  # An incident counts as open for this much longer, since clocks differ.
UNSETTLED = HOUR  # The same for one that ended at a new level, since its fault may go on.
WIDESPREAD = 4  # The sources, outside the widest group, that show a common cause.

Ties = Callable[[Incident], Iterable[tuple[Hashable, float]]]


def linked(incidents: Iterable[Incident]) -> list[list[Incident]]:
    """The incidents in groups. The groups, and the members of each, are in the order of opening."""
    given = list(incidents)  # From here on, an incident is known by its place in this list.
    timed, groups = _Timed(given), _Groups(len(given))
    for run in timed.runs(_ties):
        groups.join(run)
    for run in timed.runs(_hosts):
        # Services may share a host. They are linked only if the host's own series are affected.
        if not all(given[place].traits.service for place in run):
            groups.join(run)
    moved = {incident.first.key for incident in given if incident.is_rebaselined}
    movers = timed.ordered(lambda incident: incident.first.key in moved) if moved else {}
    silences = timed.ordered(lambda incident: incident.is_silence)
    for places, pairs in ((movers, _returns), (silences, _stragglers)):
        for earlier, later in pairs(list(places)):
            groups.join([places[earlier], places[later]])
    # All are judged before any is joined, so that the order of the symptoms does not matter.
    for run in [run for run in timed.runs(_symptoms) if _is_widespread(run, given, groups)]:
        groups.join(run)
    members: dict[int, list[Incident]] = defaultdict(list)
    for place in timed.order:
        members[groups.root(place)].append(given[place])
    return list(members.values())


def _ties(incident: Incident) -> Iterator[tuple[Hashable, float]]:
    """The traits that link an incident to others, each with the seconds for which it does."""
    traits = incident.traits
    yield ("series", incident.first.key), ONGOING
    if incident.is_silence:
        # When a network or a collector fails, the series that stop may share nothing at all.
        yield "silent", TOGETHER
        yield ("silent", traits.source), ONGOING
        return
    yield ("symptom", incident.symptom, traits.scope), ONGOING
    if traits.service:
        yield ("service", traits.scope), TOGETHER
    elif not traits.host:
        # No label is known to name a host, so any one of them may. The sum of the hashes of all
        # the others stands for those labels, and takes linear time.
        hashes = [hash(label) for label in traits.labels.items()]
        total = sum(hashes)
        for own in hashes:
            yield ("all labels but one", traits.metric, total - own), TOGETHER


def _hosts(incident: Incident) -> Iterator[tuple[Hashable, float]]:
    if not incident.is_silence:
        yield incident.traits.source, TOGETHER


def _symptoms(incident: Incident) -> Iterator[tuple[Hashable, float]]:
    if not incident.is_silence:
        yield incident.symptom, TOGETHER


class _Timed:
    """Incidents in the order in which they came, with their times in compact arrays.

    That order is also the one in memory. Going through a great many incidents in the order of
    opening would miss the processor's cache at each step, and take twice as long.
    """

    def __init__(self, incidents: list[Incident]) -> None:
        self._incidents = incidents
        self._opened = array("d", [incident.opened for incident in incidents])
        self._ends = array("d", map(_end, incidents))
        ids = [incident.id for incident in incidents]
        by_id = sorted(range(len(incidents)), key=ids.__getitem__)
        self.order = array("q", sorted(by_id, key=self._opened.__getitem__))  # That of opening.
        self._ranks = array("q", self.order)
        for rank, place in enumerate(self.order):
            self._ranks[place] = rank

    def ordered(self, wanted: Callable[[Incident], bool]) -> dict[Incident, int]:
        """Those that are wanted, with their places, in the order of opening."""
        places = [place for place, incident in enumerate(self._incidents) if wanted(incident)]
        places.sort(key=self._ranks.__getitem__)
        return {self._incidents[place]: place for place in places}

    def runs(self, ties: Ties) -> Iterator[list[int]]:
        """The chains of two or more incidents that share a trait, each in the order of arrival."""
        sharing: dict[tuple[Hashable, float], list[int]] = defaultdict(list)
        for place, incident in enumerate(self._incidents):
            for tie in ties(incident):
                sharing[tie].append(place)
        for (_, reach), places in sharing.items():
            if len(places) > 1:
                yield from (sorted(each) for each in self._chains(places, reach) if len(each) > 1)

    def _chains(self, places: list[int], reach: float) -> list[list[int]]:
        """A chain takes a new member while one of its own is open, and the last is within reach."""
        chains: list[list[int]] = []
        last = until = -math.inf
        for place in sorted(places, key=self._ranks.__getitem__):
            opened = self._opened[place]
            if opened > until or opened > last + reach:
                chains.append([])
                until = -math.inf
            chains[-1].append(place)
            last, until = opened, max(until, self._ends[place])
        return chains


def _end(incident: Incident) -> float:
    return incident.ended + (UNSETTLED if incident.is_rebaselined else SKEW)


def _returns(ordered: Sequence[Incident]) -> Iterator[tuple[Incident, Incident]]:
    """Pair a move to a new level with the series' move back, which is the end of the same fault."""
    moved: dict[str, Incident] = {}
    for incident in ordered:
        move = moved.get(incident.first.key)
        back = move and move.first.direction != incident.first.direction and not incident.is_silence
        if move and back and incident.opened <= move.opened + ONGOING:
            yield move, incident
        if incident.is_rebaselined:
            moved[incident.first.key] = incident


def _stragglers(silences: Sequence[Incident]) -> Iterator[tuple[Incident, Incident]]:
    """Pair each silence that is a notice with the latest silence that is still open.

    A slow series is found silent long after the fast ones that stopped with it. The detector marks
    it as a notice if it was already quiet when those were reported.
    """
    earlier: list[Incident] = []
    for silence in silences:
        while earlier and min(_end(earlier[-1]), earlier[-1].opened + SLOWEST) < silence.opened:
            earlier.pop()
        if earlier and silence.first.severity != "page":
            yield earlier[-1], silence
        earlier.append(silence)


def _is_widespread(run: Sequence[int], incidents: Sequence[Incident], groups: "_Groups") -> bool:
    """Whether one symptom is in so many groups at once that they must have a common cause.

    The widest group does not count, so an outage and a few unrelated faults stay apart.
    """
    sources: dict[int, set[Hashable]] = defaultdict(set)
    for place in run:
        sources[groups.root(place)].add(incidents[place].traits.source)
    others = sorted(map(len, sources.values()))[:-1]
    return len(others) >= 2 and sum(others) >= WIDESPREAD


class _Groups:
    """A disjoint-set forest."""

    def __init__(self, size: int) -> None:
        self._parents = array("q", range(size))

    def root(self, place: int) -> int:
        parents = self._parents
        while (parent := parents[place]) != place:
            parents[place] = place = parents[parent]
        return place

    def join(self, places: Sequence[int]) -> None:
        root = self.root(places[0])
        for place in places:
            self._parents[self.root(place)] = root
