"""Finds the notices that earn a page together, because too many hosts have the same symptom.

A large healthy fleet opens notices all day, so some always coincide. The incidents of a window are
a crowd only if they pass two tests. They must be too many for the false-alarm rate that the
detector states for its whole fleet. And they must be too many for the rate at which that symptom
was really seen in the hours before, which guards against series that flag more than they should.

A source counts once however many of its series flag, since those are far from independent.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from scipy.special import bdtrc, pdtrc

from streamer.outages.incident import Incident

CROWD = 5  # The fewest sources that make a crowd.
CELL = 300.0  # Openings are filed in cells of this many seconds. A window is two adjacent cells.
BASELINE = 24  # The cells before a window that show how common its symptom is.
FALSE_CROWDS_PER_PAGE = 0.01  # The share of the budget of false pages that one test may spend.
LEVEL = 1e-5  # The p-value below which a window stands out from its baseline.
# For alerts that do not state theirs: that of 1,000 series with an event a minute.
PAGE_THRESHOLD = 1 / (1000 * 1440)
EVERYWHERE = None  # In place of a scope, for a symptom across all scopes.

Topic = tuple[Hashable, Hashable]  # A symptom and a scope.
Cells = dict[int, set[Incident]]


class Crowds:
    def __init__(self) -> None:
        self._cells: dict[Topic, Cells] = defaultdict(dict)
        self._changed: dict[Topic, set[int]] = defaultdict(set)
        # When each crowd formed, by its topic and the later cell of its window.
        self._formed: dict[tuple[Topic, int], float] = {}

    def add(self, incident: Incident) -> None:
        for topic, cell in _places(incident):
            self._cells[topic].setdefault(cell, set()).add(incident)
            self._changed[topic].add(cell)

    def remove(self, incident: Incident) -> None:
        """Forget an incident. What has been decided about its windows stands."""
        for topic, cell in _places(incident):
            cells = self._cells[topic]
            cells.get(cell, set()).discard(incident)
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
            for window in {cell + ahead for cell in changed for ahead in range(BASELINE + 2)}:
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
    usual = sum(_sources(cells.get(window - 2 - back, ())) for back in range(BASELINE))
    if not _stands_out(_sources(members), usual):
        return None
    members.sort(key=lambda incident: (incident.announced, incident.id))
    size = CROWD
    while size <= len(members):
        witnesses = members[:size]
        if across_scopes:
            # One service's outage must not make a crowd of the chance notices of all the others.
            largest, _ = Counter(each.traits.scope for each in witnesses).most_common(1)[0]
            witnesses = [each for each in witnesses if each.traits.scope != largest]
        if _stands_out(_sources(witnesses), usual) and _beyond_chance(witnesses):
            return members[size - 1].announced
        size += 1 + size // 32  # Longer steps keep the work near linear.
    return None


def _stands_out(count: int, usual: int) -> bool:
    """The exact binomial test that the window has a higher rate than its baseline."""
    return count >= CROWD and bool(bdtrc(count - 1, count + usual, 2 / (BASELINE + 2)) < LEVEL)


def _beyond_chance(incidents: Sequence[Incident]) -> bool:
    """Whether, for some k, a healthy fleet would hardly ever open k incidents this strong at once.

    It opens one with a p-value of p or less `p / page_threshold` times a day, for a budget of one
    false page a day. The others that fall into the same window have a Poisson distribution.
    """
    strongest: dict[Hashable, float] = {}
    for incident in incidents:
        first, source = incident.first, incident.traits.source
        rate = (first.p_value or 0.0) / (first.page_threshold or PAGE_THRESHOLD)
        strongest[source] = min(rate, strongest.get(source, rate))
    daily = np.sort(list(strongest.values()))[CROWD - 1 :]
    others = np.arange(CROWD - 1, len(strongest))
    crowds_a_day = daily * pdtrc(others - 1, daily * 2 * CELL / 86400)
    return bool((crowds_a_day < FALSE_CROWDS_PER_PAGE).any())
