"""One self-contained page that shows a backtest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from streamer.config.model import FEWEST_TESTS
from streamer.detector import Detector, Outcome
from streamer.errors import StreamerError
from streamer.events import VIEWS, Alert, Batch
from streamer.report.document import document
from streamer.report.learned import density
from streamer.report.names import short_names
from streamer.report.panel import Panels
from streamer.report.ranking import Ranking
from streamer.report.rows import rows
from streamer.report.runs import Run, variant
from streamer.report.terminal import plain
from streamer.report.trace import FIRST_SERIES, MOST_SERIES, MOST_STRETCHES, Trace

MOST_COMPARED = 15
STRETCHES = 2**17  # All series and models share so many drawn stretches (see `trace.py`).
WORST, WORST_STRETCHES = 50, 1024  # The 50 worst series get at least 1,024 each.
HEAT_MAPS = 100  # Each costs as much as scoring thousands of events.


class Report:
    """Call `feed` and `finish` in place of the detector's own, and `write` at the end."""

    def __init__(self, detector: Detector, title: str, compare: Sequence[str] = ()) -> None:
        """`compare` names more models to run on the same events, as MODEL or MODEL+TRANSFORM."""
        if len(compare) > MOST_COMPARED:
            raise StreamerError(f"Too many models to compare. Name at most {MOST_COMPARED}.")
        others = [Detector(variant(detector.settings, name)) for name in dict.fromkeys(compare)]
        self._title = title
        self._runs = [Run(each) for each in (detector, *others)]
        self.incidents = Ranking()

    def feed(self, batch: Batch) -> Outcome:
        return Outcome.join(self.feed_in_parts(batch))

    def feed_in_parts(self, batch: Batch) -> Iterator[Outcome]:
        return self._follow(lambda run: run.feed(batch, quiet=run is not self._runs[0]))

    def add(self, outcome: Outcome) -> None:
        """Take in an outcome that did not come through `feed`, such as a tick's."""
        self._runs[0].add(outcome)
        self.incidents.add(outcome)

    def finish(self) -> Outcome:
        """Score the buckets that are still open, at the end of the input."""
        return Outcome.join(self.finish_in_parts())

    def finish_in_parts(self) -> Iterator[Outcome]:
        return self._follow(lambda run: run.detector.finish_in_parts())

    def _follow(self, parts_of: Callable[[Run], Iterator[Outcome]]) -> Iterator[Outcome]:
        """Take in the outcomes of every run, and pass on those of the user's own detector."""
        for run in self._runs[1:]:
            for outcome in parts_of(run):
                run.add(outcome)
        for outcome in parts_of(self._runs[0]):
            self.add(outcome)
            yield outcome

    def totals(self) -> dict[str, Any]:
        return self._runs[0].totals()

    def write(self, path: Path, skipped: Mapping[str, int] | None = None) -> None:
        """`skipped` counts what was not scored, by reason."""
        page = document(self.data(skipped or {}))
        try:
            path.write_bytes(page)
        except OSError as error:
            raise StreamerError(
                f"Cannot write the report {plain(str(path))}: {error.strerror}. "
                "Give --report another path."
            ) from None

    def data(self, skipped: Mapping[str, int]) -> dict[str, Any]:
        """All that the page shows. Times are in milliseconds."""
        settings, trace = self._runs[0].detector.settings, self._runs[0].trace
        incidents = self.incidents.worst_first()
        worst = {each.incident.first.key: each.incident.worst for each in reversed(incidents)}
        ranked = dict.fromkeys(
            [*(each.incident.first.key for each in incidents), *sorted(trace.numbers)]
        )
        places = {
            key: place for place, key in enumerate(filter(trace.numbers.__contains__, ranked))
        }
        names = short_names(ranked)
        series, limits = self._series({key: names[key] for key in places}, worst)
        runs = [run.totals() for run in self._runs]
        rule = f"p < {settings.threshold:.3g}"
        if not settings.tests:
            rule += f" (up to {settings.alpha / FEWEST_TESTS:.3g} for slow series)"
        if settings.density_below:
            rule = f"density < {settings.density_below:.3g}"
        return {
            "title": plain(self._title),
            "timezone": settings.timezone,
            "settings": [f"model {runs[0]['label']}", f"window {settings.window:,}", rule],
            "skipped": {reason: count for reason, count in skipped.items() if count},
            "views": VIEWS,
            "runs": runs,
            **rows(self.incidents, incidents, names, places, ZoneInfo(settings.timezone)),
            "series": series,
            "complete": trace.complete,
            "limits": limits + _series_limit(trace),
        }

    def _series(
        self, names: dict[str, str], worst: dict[str, Alert]
    ) -> tuple[list[dict[str, Any]], list[str]]:
        """`worst` has the worst alert of each series that has any."""
        keys = list(names)
        share = min(MOST_STRETCHES, STRETCHES // max(1, len(keys) * len(self._runs)))
        stretches = dict.fromkeys(keys, max(share, 16))
        stretches |= dict.fromkeys(keys[:WORST], max(share, WORST_STRETCHES))
        drawn = [(run.detector, Panels(run.trace, stretches)) for run in self._runs]
        series, maps = [], HEAT_MAPS
        for key in keys:
            row = []
            for detector, panels in drawn:
                learned = density(detector, key, worst.get(key), maps)
                maps -= sum("feature" in each for each in learned["maps"]) if learned else 0
                row.append(panels.of(key) | {"density": learned})
            meaning = _meaning(self._runs[0].detector, key)
            series.append({"key": plain(key), "name": plain(names[key]), "panels": row} | meaning)
        return series, [] if maps else [f"Only the first {HEAT_MAPS} heat maps are drawn."]


def _series_limit(trace: Trace) -> list[str]:
    note = (
        f"Past the first {FIRST_SERIES:,} series, only flagged ones are drawn, "
        f"up to {MOST_SERIES:,} in all."
    )
    return [] if trace.complete else [note]


def _meaning(detector: Detector, key: str) -> dict[str, str]:
    """What a series' points are, if they are not the values that it was sent."""
    table = detector.table
    if (slot := table.slots.get(key)) is not None:
        policy = table.policies[table.series["group"][slot]]
        if policy["bucket"]:
            return {"unit": "", "meaning": f"count per {policy['bucket']:g} s"}
        if table.series["counter"][slot] and policy["takes_fractions"]:
            return {"unit": "/s", "meaning": "rate per second"}
        if table.series["counter"][slot]:
            return {"unit": "", "meaning": "increase between samples"}
    return {"unit": "", "meaning": ""}
