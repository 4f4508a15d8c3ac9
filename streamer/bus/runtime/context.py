"""What the scorers and the router of one worker share."""

import math
from dataclasses import dataclass
from functools import partial

from streamer.bus.client.cluster import Cluster
from streamer.bus.client.ends import Ends
from streamer.bus.client.transaction import Transaction
from streamer.bus.routing.placement import Placement
from streamer.bus.runtime.decoding import LiveDecoder
from streamer.bus.runtime.memory import MemoryBudget
from streamer.bus.runtime.schemas import SchemaLookup
from streamer.bus.topics.preparation import Topics
from streamer.config.detector import DetectorSettings
from streamer.config.fields import fields
from streamer.config.input import InputSettings
from streamer.config.service import OutputSettings
from streamer.config.settings import RunSettings
from streamer.formats.decoder import Decoded
from streamer.metrics import Metrics

TICK_SECONDS = 1.0
# A worker takes these settings as it runs. For others it checkpoints, and joins its group anew.
SEAMLESS = {*fields(DetectorSettings), *fields(InputSettings), *fields(OutputSettings)}
SEAMLESS -= {"max_record_bytes"}  # which also limits what the client decompresses


class Latest:
    """The settings that the workers are to use. One thread replaces them, and others read them."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings


@dataclass
class Context:
    settings: RunSettings
    topics: Topics
    metrics: Metrics
    cluster: Cluster
    ends: Ends
    decoder: LiveDecoder
    schemas: SchemaLookup
    placement: Placement
    memory: MemoryBudget
    # The partition that last paged for a silence, and when it did.
    paged: tuple[int, float] = (-1, -math.inf)

    def count(self, records: int, decoded: Decoded, into: Transaction) -> None:
        """Count input records in the metrics, once the transaction is committed."""
        into.afterwards.append(partial(self.metrics.records.inc, records))
        into.afterwards.append(partial(self.metrics.unscored, decoded.rejects, decoded.skipped))
