"""`auto`: the fitted score and the exact tests, with Bonferroni's correction across them."""

import math
from typing import NamedTuple

import numpy as np

from streamer.compile.jit import methods
from streamer.config.model import ModelSettings
from streamer.events import Floats, Score
from streamer.models import window
from streamer.models.auto import band, learning, score, verdict
from streamer.models.auto.forecasting.prediction import predict
from streamer.models.auto.state import Memory, Shared, Tools, prefetch_memory
from streamer.models.base import Event
from streamer.models.kde import model as kde
from streamer.structured import Rows


@methods
class Auto(NamedTuple):
    """The score is the error in the view that fired, in that view's usual errors."""

    tools: Tools
    state: Rows[Memory]
    window: Floats

    def accepts(self, value: float) -> bool:
        return True

    def prefetch(self, row: int) -> None:
        prefetch_memory(self.state[row])

    def prepare(self, row: int, event: Event) -> float:
        shared = self.tools.shared[0]
        predict(self.state[row].forecaster, event, shared.forecast)
        shared.evidence.value = math.nan
        return shared.forecast.swing

    def judge(self, row: int, event: Event, side: int, out: Score) -> None:
        bench, shared = self.tools.bench, self.tools.shared[0]
        verdict.judge(self.state[row], self.window[row], bench, shared, event, side, out)

    def describe(self, row: int, event: Event, side: int, level: float, out: Score) -> None:
        memory, bench, shared = self.state[row], self.tools.bench, self.tools.shared[0]
        band.describe(memory, self.window[row], bench, shared, event, side, level, out)
        if memory.window.size:
            columns = self.window[row : row + 1]
            out.density = kde.density_at(memory.window, columns, event.value, bench.scratch)

    def learn(self, row: int, event: Event, outlier: bool) -> None:
        bench, shared = self.tools.bench, self.tools.shared[0]
        learning.learn(self.state[row], self.window[row], bench, shared, event, outlier)

    def rebaseline(self, row: int, recent: Floats) -> None:
        bench, shared = self.tools.bench, self.tools.shared[0]
        learning.rebaseline(self.state[row], self.window[row], bench, shared, recent)

    def points(self, row: int, into: Floats) -> int:
        return window.copy_points(self.state[row].window, self.window[row], into)


def create(settings: ModelSettings) -> Auto:
    shared = np.zeros(1, Shared.dtype)
    shared["scorer"] = score.shipped()
    tools = Tools(kde.bench(settings, kde.CAUTION), shared)
    return Auto(tools, np.zeros(0, Memory.dtype), np.zeros((0, settings.window)))
