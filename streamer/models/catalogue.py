"""Creates the model that the settings name."""

from streamer.config.model import ModelSettings
from streamer.models.auto import model as auto
from streamer.models.base import Model
from streamer.models.kde import conditional
from streamer.models.kde import model as kde
from streamer.models.parametric import counts, gamma, normal, robust


def create(settings: ModelSettings, periods: tuple[float, ...]) -> Model:
    """A model with no series yet. `periods` has each feature's period, or 0 if it has none."""
    if periods:
        return conditional.create(settings, periods)
    if settings.model == "auto":
        return auto.create(settings)
    if settings.model == "kde":
        return kde.create(settings)
    if settings.model in ("poisson", "negative-binomial"):
        return counts.create(settings)
    if settings.model == "gamma":
        return gamma.create(settings)
    if settings.model in ("mad", "iqr"):
        return robust.create(settings)
    return normal.create(settings)
