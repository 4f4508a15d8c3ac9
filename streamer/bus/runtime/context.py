"""What the scorers and the router of one worker share."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

from streamer.bus.client.reader import Ends
from streamer.bus.client.topics import Topics
from streamer.bus.runtime.intake import Intake
from streamer.bus.runtime.transaction import Transaction
from streamer.config.settings import Settings
from streamer.formats.decoder import Decoded
from streamer.metrics import Metrics

TICK_SECONDS = 1.0


@dataclass
class Context:
    settings: Settings
    topics: Topics
    metrics: Metrics
    intake: Intake
    ends: Ends
    admin: Any
    paged: tuple[int, float] = (
        -1,
        -math.inf,
    )  # the partition that last paged for silence, and when

    def count(self, records: int, decoded: Decoded, into: Transaction) -> None:
        into.afterwards.append(partial(self.metrics.records.inc, records))
        into.afterwards.append(partial(self.metrics.unscored, decoded.rejects, decoded.skipped))
