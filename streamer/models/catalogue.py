"""From a model's name to the model."""

from streamer.config.model import ModelSettings
from streamer.models import auto, conditional, counts, gamma, kde, normal, robust
from streamer.models.base import Model


def create(settings: ModelSettings, periods: tuple[float, ...]) -> Model:
    """A model with no rows yet. `periods` has an entry per feature: 0 unless it wraps around."""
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
