"""One self-contained page that shows a backtest."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from streamer.config.model import FEWEST_TESTS
from streamer.detector import Detector, Outcome
from streamer.errors import StreamerError
from streamer.events import VIEWS, Alert, Batch
from streamer.report.document import document
from streamer.report.learned import density
from streamer.report.panel import Panels
from streamer.report.ranking import RankedIncident, Ranking, seconds
from streamer.report.runs import Run, variant
from streamer.report.terminal import plain
from streamer.report.trace import FIRST_SERIES, MOST_SERIES, MOST_STRETCHES, Trace

MOST_COMPARED = 15
STRETCHES = 2**17  # drawn, of all series and runs together...
WORST, WORST_STRETCHES = 50, 1024  # ...but the worst series get at least this many each
HEAT_MAPS = 100  # each costs as much as scoring thousands of events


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
        self.incidents.add(outcome.alerts)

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
        worst = {incident.worst.key: incident.worst for incident in reversed(incidents)}
        ranked = dict.fromkeys([*(each.worst.key for each in incidents), *sorted(trace.numbers)])
        places = {
            key: place for place, key in enumerate(filter(trace.numbers.__contains__, ranked))
        }
        series, limits = self._series(list(places), worst)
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
            "incident_count": self.incidents.count,
            "pages": self.incidents.pages,
            "incidents": [_row(each, places.get(each.worst.key)) for each in incidents],
            "series": series,
            "complete": trace.complete,
            "limits": limits + _series_limit(trace),
        }

    def _series(
        self, keys: list[str], worst: dict[str, Alert]
    ) -> tuple[list[dict[str, Any]], list[str]]:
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
            series.append({"key": plain(key), "panels": row})
        return series, [] if maps else [f"Only the first {HEAT_MAPS} heat maps are drawn."]


def _series_limit(trace: Trace) -> list[str]:
    note = (
        f"Past the first {FIRST_SERIES:,} series, only flagged ones are drawn, "
        f"up to {MOST_SERIES:,} in all."
    )
    return [] if trace.complete else [note]


def _row(incident: RankedIncident, series: int | None) -> dict[str, Any]:
    worst, resolution = incident.worst, incident.resolution
    return {
        "key": plain(worst.key),
        "series": series,
        "severity": incident.severity,
        "start": round(1000 * seconds(incident.opening)),
        "end": resolution and round(1000 * seconds(resolution)),
        "view": "silence" if worst.kind == "silence" else worst.view,
        "direction": worst.direction,
        "observed": worst.value if worst.observed is None else worst.observed,
        "expected": worst.expected,
        "score": worst.score,
        "p_value": worst.p_value,
        "outcome": resolution.reason if resolution else "open",
        "new_level": resolution and resolution.new_level,
    }
