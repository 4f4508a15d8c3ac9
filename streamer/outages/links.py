"""Which incidents belong together.

An incident is linked to earlier ones that share a trait, if it opens soon after the last of them
and before they have all ended. An outage is all that is linked, directly or through others. A label
that everything carries, such as `env="prod"`, links nothing by itself.
"""

import math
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
    ordered = sorted(incidents, key=lambda incident: (incident.opened, incident.id))
    groups = _Groups(ordered)
    for run in _runs(ordered, _ties):
        groups.join(run)
    for run in _runs(ordered, _hosts):
        # Services may share a host. They are linked only if the host's own series are affected.
        if not all(incident.traits.service for incident in run):
            groups.join(run)
    for pair in (*_returns(ordered), *_stragglers(ordered)):
        groups.join(pair)
    # All are judged before any is joined, so that the order of the symptoms does not matter.
    for run in [run for run in _runs(ordered, _symptoms) if _is_widespread(run, groups)]:
        groups.join(run)
    return groups.all()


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


def _runs(ordered: Sequence[Incident], ties: Ties) -> list[list[Incident]]:
    """The chains of two or more incidents that share a trait.

    A chain takes a new member while one of its own is open, and the last opened within reach.
    """
    runs: list[list[Incident]] = []
    latest: dict[Hashable, tuple[list[Incident], float]] = {}  # Each with when its last one ends.
    for incident in ordered:
        opened, end = incident.opened, _end(incident)
        for trait, reach in ties(incident):
            run, until = latest.get(trait, ([], -math.inf))
            if opened > until or opened > run[-1].opened + reach:
                latest[trait] = [incident], end
                continue
            run.append(incident)
            latest[trait] = run, max(until, end)
            if len(run) == 2:
                runs.append(run)
    return runs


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


def _stragglers(ordered: Sequence[Incident]) -> Iterator[tuple[Incident, Incident]]:
    """Pair each silence that is a notice with the latest silence that is still open.

    A slow series is found silent long after the fast ones that stopped with it. The detector marks
    it as a notice if it was already quiet when those were reported.
    """
    earlier: list[Incident] = []
    for silence in (incident for incident in ordered if incident.is_silence):
        while earlier and min(_end(earlier[-1]), earlier[-1].opened + SLOWEST) < silence.opened:
            earlier.pop()
        if earlier and silence.first.severity != "page":
            yield earlier[-1], silence
        earlier.append(silence)


def _is_widespread(run: Sequence[Incident], groups: "_Groups") -> bool:
    """Whether one symptom is in so many groups at once that they must have a common cause.

    The widest group does not count, so an outage and a few unrelated faults stay apart.
    """
    sources: dict[Incident, set[Hashable]] = defaultdict(set)
    for incident in run:
        sources[groups.root(incident)].add(incident.traits.source)
    others = sorted(map(len, sources.values()))[:-1]
    return len(others) >= 2 and sum(others) >= WIDESPREAD


class _Groups:
    """A disjoint-set forest."""

    def __init__(self, incidents: Iterable[Incident]) -> None:
        self._parents = {incident: incident for incident in incidents}

    def root(self, incident: Incident) -> Incident:
        parents = self._parents
        while (parent := parents[incident]) is not incident:
            parents[incident] = incident = parents[parent]
        return incident

    def join(self, incidents: Sequence[Incident]) -> None:
        root = self.root(incidents[0])
        for incident in incidents:
            self._parents[self.root(incident)] = root

    def all(self) -> list[list[Incident]]:
        groups: dict[Incident, list[Incident]] = defaultdict(list)
        for incident in self._parents:
            groups[self.root(incident)].append(incident)
        return list(groups.values())
