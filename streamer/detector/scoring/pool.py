"""The state of many series that share their settings, a row each."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamer.config.model import ModelSettings
from streamer.detector.scoring.clock import PERIODS, derive, local_clock
from streamer.detector.scoring.criteria import Criteria, threshold
from streamer.detector.scoring.growth import grow
from streamer.detector.scoring.journal import Action, Journal
from streamer.detector.scoring.loop import Track, read_points, score_events
from streamer.detector.scoring.young import WAITING_POINTS
from streamer.events import SCORE, Floats, Indices, Mask, Records
from streamer.models import catalogue

SIDES = {"both": 0, "up": 1, "down": -1}
GROWTH_BYTES = 1 << 27
NONE_DESCRIBED = NONE_MUTED = np.zeros(0, np.bool_)
NO_MARGINS = np.zeros((0, 2))
AS_GIVEN = np.zeros(0, np.int64)


class Pool:
    """Scores events by row. It knows no keys, and a row of zeros is a new series."""

    def __init__(
        self, settings: ModelSettings, supplied: tuple[str, ...] = (), *, eager: bool = False
    ) -> None:
        """`supplied` names the features that events bring. The settings may derive more.

        Unless it is `eager`, a series' first points wait in its track, as `young.py` describes.
        """
        self.settings = settings
        self.supplied = supplied
        self.derived = tuple(name for name in settings.features if name not in supplied)
        periods = (0.0,) * len(supplied) + tuple(PERIODS[name] for name in self.derived)
        self._model: Any = catalogue.create(settings, periods)
        self.tracks = np.zeros(0, Track.dtype)
        self.journal: Journal | None = None  # It has one while a snapshot is written in steps.
        self.waiting = 0 if eager or periods else min(WAITING_POINTS, settings.warmup_points)
        least, greatest = map(float, settings.range or (math.nan, math.nan))
        self._rule = Criteria(
            settings.warmup_points,
            float(settings.alpha),
            float(settings.tests or 0),
            settings.density_below or 0.0,
            SIDES[settings.direction],
            settings.power,
            float(settings.min_deviation),
            float(settings.min_relative_deviation),
            least,
            greatest,
            self.waiting,
        )

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """All the state, by name. The first axis of each array is the row."""
        fields = self._model._asdict().items()
        return {"tracks": self.tracks} | {
            name: array for name, array in fields if isinstance(array, np.ndarray)
        }

    @property
    def row_bytes(self) -> int:
        return sum(array.itemsize * math.prod(array.shape[1:]) for array in self.arrays.values())

    def reserve(self, rows: int) -> None:
        """Make room for this many rows. Unused ones take no memory until they are written."""
        if rows <= len(self.tracks):
            return
        # A large pool grows gently, in case its address space is limited or it has to be copied.
        held, arrays = len(self.tracks), self.arrays
        rows = max(rows, held + min(held, max(held // 4, GROWTH_BYTES // self.row_bytes)))
        self.install({name: array[:0].copy() for name, array in arrays.items()})
        grow(arrays, rows)
        self.install(arrays)

    def clear(self, rows: Indices | int) -> None:
        if self.journal:
            self.journal.note(Action.CLEAR, np.atleast_1d(rows))
        for array in self.arrays.values():
            array[rows] = 0

    def note_written(self, rows: Indices, *names: str) -> None:
        """Call this after setting rows of these arrays directly, or a snapshot may miss it."""
        if self.journal:
            rows = rows[rows < self.journal.end]
            contents = {name: self.arrays[name].take(rows, 0) for name in names}
            self.journal.note(Action.WRITE, rows, **contents)

    def install(self, arrays: dict[str, NDArray[Any]]) -> None:
        """Use these arrays from now on. They must be laid out as its own are."""
        self.tracks = arrays["tracks"]
        self._model = self._model._replace(**{n: a for n, a in arrays.items() if n != "tracks"})

    def score(
        self,
        rows: Indices,
        times: Floats,
        values: Floats,
        features: Floats | None = None,
        describe: Mask = NONE_DESCRIBED,
        muted: Mask = NONE_MUTED,
        margins: Floats = NO_MARGINS,
    ) -> Records:
        """Score and learn events in order. Flagged ones are described, and those asked for.

        A `muted` event is neither scored nor learned, and it ends its row's incident. `margins`
        say how far below and above each value the truth may lie, and no smaller change is flagged.

        Arrays are contiguous and writable, or numba compiles the loop a second time. Times and
        features are finite, with a column for each supplied feature.
        """
        if self.journal:
            given = {"features": features, "muted": muted, "margins": margins}
            self.journal.note(Action.SCORE, rows, times=times, values=values, **given)
        clocks = local_clock(times, self.settings.timezone)
        if features is None:
            features = np.empty((len(rows), 0))
        if self.derived:
            features = np.column_stack([features, *(derive(name, clocks) for name in self.derived)])
        scores = np.zeros(len(rows), SCORE)
        # With features, each event reads its series' whole window. That takes half the time if the
        # window is still in the processor's cache from the event before.
        order = _by_row(rows) if features.shape[1] and len(rows) > 1 else AS_GIVEN
        score_events(
            self._model, self._rule, self.tracks, order, rows, times, clocks, values, features,
            describe, muted, margins, scores,
        )  # fmt: skip
        return scores

    def thresholds(self, rows: Indices) -> Floats:
        """The threshold on the p-value that each of these rows has now."""
        intervals = self.tracks["pace"]["interval"][rows]
        return np.broadcast_to(threshold(self._rule, intervals), len(rows))

    def points(self, row: int) -> Floats:
        """The window, oldest first: the transformed value, supplied features, derived ones."""
        if count := (track := self.tracks[row])["waiting"]:
            learner = Pool(replace(self.settings, warmup=10**9), eager=True)
            learner.reserve(1)
            times, values = track["firsts"]["times"][:count].copy(), track["recent"][:count].copy()
            learner.score(np.zeros(count, np.int64), times, values)
            return learner.points(0)
        into = np.empty((self.settings.window, 1 + len(self.supplied) + len(self.derived)))
        return into[: read_points(self._model, row, into)]


def _by_row(rows: Indices) -> Indices:
    """The same as a stable `argsort`, which is ten times as slow."""
    return np.sort(rows * len(rows) + np.arange(len(rows))) % len(rows)
