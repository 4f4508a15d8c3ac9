"""Finds the notices that earn a page together, because too many hosts have the same symptom.

A large healthy fleet opens notices all day, so some always coincide. The incidents of a window are
therefore held against the rate at which the same symptom was seen in the hours before. That needs
no knowledge of the fleet's size, and it also holds for series that flag more than they should.

A source counts once however many of its series flag, since those are far from independent.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator

from scipy.special import bdtrc

from streamer.outages.incident import Incident

CROWD = 8  # The fewest sources that make a crowd.
CELL = 300.0  # Openings are filed in cells of this many seconds. A window is two adjacent cells.
BASELINE = 24  # The cells before a window that show how common its symptom is.
# The slow start of a fault must not hide the rest of it. So this many cells just before a window
# are left out, and a baseline counts as at least this long.
GUARD, SHORTEST = 2, 6
STEADY = 3  # This many incidents in a baseline show that the symptom is a common one.
# The p-value below which a window stands out. A fleet of 100,000 series tests some 10,000 windows
# a day that have any chance, so this spends about a hundredth of a false page a day.
LEVEL = 1e-6
EVERYWHERE = None  # In place of a scope, for a symptom across all scopes.

Topic = tuple[Hashable, Hashable]  # A symptom and a scope.
Cells = dict[int, dict[Incident, None]]  # Unlike a set, a dict is read in the order of memory.


class Crowds:
    def __init__(self) -> None:
        self._cells: dict[Topic, Cells] = defaultdict(dict)
        self._changed: dict[Topic, set[int]] = defaultdict(set)
        # When each crowd formed, by its topic and the later cell of its window.
        self._formed: dict[tuple[Topic, int], float] = {}

    def add(self, incident: Incident) -> None:
        for topic, cell in _places(incident):
            self._cells[topic].setdefault(cell, {})[incident] = None
            self._changed[topic].add(cell)

    def remove(self, incident: Incident) -> None:
        """Forget an incident. What has been decided about its windows stands."""
        for topic, cell in _places(incident):
            cells = self._cells[topic]
            cells.get(cell, {}).pop(incident, None)
            if not cells.get(cell):
                cells.pop(cell, None)
                for window in (cell, cell + 1):
                    if not _members(cells, window):
                        self._formed.pop((topic, window), None)
            if not cells:
                del self._cells[topic]

    def __contains__(self, incident: Incident) -> bool:
        """Whether it opened in the window of a crowd with its symptom."""
        windows = ((topic, cell + ahead) for topic, cell in _places(incident) for ahead in (0, 1))
        return any(window in self._formed for window in windows)

    def update(self) -> bool:
        """Judge the windows that new incidents bear on. Returns whether any crowd is affected."""
        affected = False
        for topic, changed in self._changed.items():
            cells = self._cells.get(topic, {})
            if len(cells) < CROWD and sum(map(len, cells.values())) < CROWD:
                continue
            for window in {
                cell + ahead for cell in changed for ahead in range(BASELINE + GUARD + 2)
            }:
                affected |= self._formed.pop((topic, window), None) is not None
                if (formed := _formation(cells, window, topic[1] is EVERYWHERE)) is not None:
                    self._formed[topic, window], affected = formed, True
        self._changed.clear()
        return affected

    def members(self) -> Iterator[tuple[Incident, float]]:
        """Each member of each crowd, with the time from which it was one."""
        for (topic, window), formed in self._formed.items():
            for incident in _members(self._cells[topic], window):
                yield incident, max(formed, incident.announced)


def _places(incident: Incident) -> list[tuple[Topic, int]]:
    cell, symptom = int(incident.opened // CELL), incident.symptom
    return [((symptom, scope), cell) for scope in (incident.traits.scope, EVERYWHERE)]


def _members(cells: Cells, window: int) -> list[Incident]:
    return [*cells.get(window - 1, ()), *cells.get(window, ())]


def _sources(incidents: Iterable[Incident]) -> int:
    return len({incident.traits.source for incident in incidents})


def _formation(cells: Cells, window: int, across_scopes: bool) -> float | None:
    """When the incidents published so far first made a crowd, or None if they never did.

    Later incidents cannot change that time, and so cannot change the name of the outage.
    """
    if len(members := _members(cells, window)) < CROWD:
        return None
    baseline = [_sources(cells.get(window - 2 - GUARD - back, ())) for back in range(BASELINE)]

    def witnesses(incidents: list[Incident]) -> list[Incident]:
        if not across_scopes:
            return incidents
        # One service's outage must not make a crowd of the chance notices of all the others.
        largest, _ = Counter(each.traits.scope for each in incidents).most_common(1)[0]
        return [each for each in incidents if each.traits.scope != largest]

    if not _stands_out(min(_sources(members), len(witnesses(members))), baseline):
        return None  # If all of them are too few, so are the first of them.
    members.sort(key=lambda incident: (incident.announced, incident.id))
    size = CROWD
    while size <= len(members):
        if _stands_out(_sources(witnesses(members[:size])), baseline):
            return members[size - 1].announced
        size += 1 + size // 32  # Longer steps keep the work near linear.
    return None


def _stands_out(count: int, baseline: list[int]) -> bool:
    """The exact binomial test that a window has a higher rate than the cells before it."""
    usual, cells = sum(baseline), len(baseline)
    if usual >= STEADY:
        # The detector or the reader may have started only just now, so the cells before the first
        # incident are no evidence that the symptom is rare.
        cells = max(SHORTEST, *(back for back, sources in enumerate(baseline, 1) if sources))
    return count >= CROWD and bool(bdtrc(count - 1, count + usual, 2 / (cells + 2)) < LEVEL)
