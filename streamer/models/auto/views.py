"""The statistics that `auto` tests: a few ways of looking at one series."""

import math

import numpy as np

from streamer.compile.jit import kernel
from streamer.events import VIEWS as NAMES
from streamer.events import Record
from streamer.models.auto import rhythms
from streamer.models.kde.spread import SPREAD, add_to_tails, deviations, restart, track
from streamer.models.kde.tails import move, tail_layout

TESTED = ("value", "rhythm", "change", "level", "volatility")
VALUE, RHYTHM, CHANGE, LEVEL, VOLATILITY = range(len(TESTED))
VIEWS = len(TESTED)
PUBLIC = tuple(NAMES.index(name) for name in TESTED)  # as `Scores.view` numbers them

LEVEL_SPAN, COURSE_SPAN, VOLATILITY_SPAN = 10, 8, 24  # events that each average covers
USUAL = 10.0  # mean deviations
SPARSE = 0.9  # the share of repeats past which averages show only single events
SHARPER = 0.8
MEMORY, SLOW_MEMORY = 240.0, 1200.0  # of a view's centre and width; averages need the longer
GENERATION = 9600  # events: the tails remember this many, to twice as many
PATIENCE = 6  # calm events that end an excursion

VIEW = np.dtype(
    [
        ("statistic", "f8"),  # of the event at hand; NaN if it has none
        ("baseline", "f8"),  # what was taken off the value to get it
        ("evidence", "f4", 2),  # on each side, from the events just before
        ("pending", "f4", 2),  # the same, once the event at hand is learned
        *SPREAD,
        ("tails", tail_layout(32), 2),
    ],
    align=True,
)
SIGNALS = [
    ("events", "i8"),
    ("previous", "f8"),
    ("level", "f8"),  # a short mean of the value less its rhythm, cut to the usual range
    ("course", "f8"),  # one that follows the series anywhere, a usual step at a time
    ("volatility", "f8"),
    ("still", "f8"),  # the share of events that repeat the one before
    ("first_weekend", "?"),  # of a series with a daily rhythm, which weekends often break
    ("cycles", rhythms.CYCLE, 2),
    ("views", VIEW, VIEWS),
]


@kernel
def measure(series: Record, value: float, clock: float) -> None:
    """Set each view's statistic for a new event."""
    views = series.views
    tame, swing, rhythmic = _tame(views[VALUE], value), 0.0, False
    if series.events == 0:
        series.level = series.course = series.previous = value
    series.events += 1
    for index in range(2):
        cycle = series.cycles[index]
        if rhythms.arrive(cycle, clock, rhythms.PERIODS[index]):
            restart(views[RHYTHM])  # their past still holds the rhythm
            restart(views[LEVEL])
            series.level -= cycle.swing
        cycle.offered = tame - swing
        swing += cycle.swing
        rhythmic |= cycle.used
    series.first_weekend = rhythmic and rhythms.is_new_weekend(series.cycles[1])
    change = value - series.course
    views[RHYTHM].baseline = views[LEVEL].baseline = swing
    views[CHANGE].baseline = series.course

    adjusted = _tame(views[RHYTHM], value - swing) if rhythmic else tame
    series.level += (adjusted - series.level) / min(series.events, LEVEL_SPAN)
    series.course += _tame(views[CHANGE], change) / min(series.events, COURSE_SPAN)
    step, series.previous = abs(value - series.previous), value
    if views[VOLATILITY].count > 30:  # one jump is not volatility
        step = min(step, USUAL * max(series.volatility, math.exp(views[VOLATILITY].mean)))
    series.still += ((step == 0) - series.still) / min(series.events, 500)
    series.volatility += (step - series.volatility) / min(
        max(series.events - 1, 1), VOLATILITY_SPAN
    )

    settled = series.events > 8
    views[VALUE].statistic = value
    views[RHYTHM].statistic = value - swing if rhythmic else math.nan
    views[CHANGE].statistic = change if settled else math.nan
    views[LEVEL].statistic = series.level if settled else math.nan
    moving = settled and series.volatility > 0
    views[VOLATILITY].statistic = math.log(series.volatility) if moving else math.nan


@kernel
def learn_view(view: Record, index: int, outlier: bool) -> None:
    """The tails hear of outliers too. They censor a few, and accept those that keep coming."""
    if not math.isnan(view.statistic):
        # Volatility moves so slowly that its own centre would keep up with a stuck value.
        leaving = index == VOLATILITY and view.count > 100 and deviations(view, view.statistic) > 6
        if not (outlier or leaving):
            track(view, view.statistic, SLOW_MEMORY if index >= LEVEL else MEMORY)
        add_to_tails(view, view.statistic, GENERATION, PATIENCE)
    for which in range(2):
        view.evidence[which], view.pending[which] = view.pending[which], 0.0


@kernel
def _tame(view: Record, value: float) -> float:
    """Cut a value to the view's usual range, so that one spike does not linger in an average."""
    reach = USUAL * view.deviation
    if view.count < 10 or abs(value - view.mean) <= reach:
        return value
    if value > view.mean:
        return float(min(value, max(view.mean + reach, usual_peak(view.tails[0]))))
    return float(max(value, min(view.mean - reach, -usual_peak(view.tails[1]))))


@kernel
def usual_peak(tail: Record) -> float:
    """The fourth largest, which a few incidents leave alone."""
    return float(tail.peaks[0, min(3, tail.kept)])


@kernel
def is_tested(series: Record, index: int) -> bool:
    """A view counts once it has a history, and only where it can add to the plain value."""
    views = series.views
    if index == VALUE:
        return True
    if math.isnan(views[index].statistic) or views[index].tails[0].events[0] < 30:
        return False
    if index != RHYTHM and series.still >= SPARSE:
        return False
    if index != CHANGE:
        return True
    plain = views[VALUE if math.isnan(views[RHYTHM].statistic) else RHYTHM].deviation
    return bool(views[CHANGE].count > 60 and views[CHANGE].deviation < SHARPER * plain)


@kernel
def follow_shift(series: Record, level: float) -> None:
    """Move all that was learned to a new level, and so keep the long memory and the rhythms."""
    views = series.views
    series.course, level = level, level - views[LEVEL].baseline
    step = level - views[LEVEL].mean
    series.level = level
    for index in (VALUE, RHYTHM, LEVEL):
        views[index].mean += step
        move(views[index].tails[0], step)
        move(views[index].tails[1], -step)
    for index in range(VIEWS):
        views[index].evidence[0] = views[index].evidence[1] = 0.0
    for index in range(2):
        rhythms.shift(series.cycles[index], step)


@kernel
def in_value_units(series: Record, index: int, statistic: float) -> float:
    if index == VOLATILITY:
        return math.exp(min(statistic, 700.0))
    return float(statistic + series.views[index].baseline)
