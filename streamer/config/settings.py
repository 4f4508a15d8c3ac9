"""Every setting, for the commands that need them all."""

from dataclasses import dataclass

from streamer.config.model import ModelSettings


@dataclass(frozen=True, kw_only=True)
class Settings(ModelSettings):
    pass
