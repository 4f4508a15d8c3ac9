"""From a model's name to the model."""

from streamer.config.model import ModelSettings
from streamer.models import normal
from streamer.models.base import Model


def create(settings: ModelSettings, periods: tuple[float, ...]) -> Model:
    """A model with no rows yet. `periods` has an entry per feature: 0 unless it wraps around."""
    return normal.create(settings)
