"""Names the patterns that a series' forecast uses, for people to read. It changes nothing."""

from collections.abc import Mapping

import numpy as np

from streamer.events import Records
from streamer.models.auto.forecasting.profiles import FIRST, MONTHLY, REACH
from streamer.models.auto.forecasting.records import BETTER, SLOW


def rhythms(arrays: Mapping[str, Records], row: int) -> list[str]:
    """Any of daily, weekly, monthly and trend. The arrays may be those of any model's pool."""
    if "state" not in arrays or "forecaster" not in (arrays["state"].dtype.names or ()):
        return []
    state = arrays["state"][row]["forecaster"]
    rhythm, scale = state["horizons"][SLOW]["rhythm"], state["horizons"][SLOW]["scale"]
    errors = state["riders"]["excess"][:, SLOW]  # With no rhythm, the daily and the weekly one.
    laps, swings = (state["profiles"][name][FIRST[MONTHLY] :] for name in ("laps", "swing"))
    found = {
        # The weekly profile includes the shape of each day, so the daily one may be there unused.
        "daily": rhythm == 1 or (rhythm == 2 and errors[0] - errors[1] > BETTER * scale),
        "weekly": rhythm == 2,
        "monthly": ((laps > 1) & (np.abs(swings) > REACH * scale)).any(),
        "trend": state["riders"][rhythm]["trend"] != 0,
    }
    return [name for name, present in found.items() if present]
