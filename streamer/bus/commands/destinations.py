"""Which detector will get the live events of a series, as far as that can be told beforehand."""

from collections.abc import Sequence

from streamer.bus.commands.replicas import Replicas
from streamer.bus.routing.homes import Homes, fingerprints
from streamer.bus.routing.placement import PARTITIONERS, common_partitioner
from streamer.bus.state import entries
from streamer.config.settings import RunSettings

SAMPLE = 20_000  # offsets at the end of each partition of the input


class Destinations:
    def __init__(self, replicas: Replicas, settings: RunSettings, input_topic: str) -> None:
        self._replicas, self._input_topic, self._route = replicas, input_topic, settings.route
        self.routing = False  # True if the group has been told to route, and may not have begun

    def of(self, keys: Sequence[str], live: dict[str, int]) -> dict[str, int]:
        """The partition of each key for which it is known. `live` has those of live series.

        If producers then do otherwise, the group notices that and routes the series there.
        """
        partitions = self._replicas.partitions
        stored = self._replicas.stored(partitions)
        routing = self.routing or any(key.startswith(entries.HANDOVER) for key in stored)
        if routing or self._route == "always" or partitions == 1:
            homes = Homes(partitions, stored).of(fingerprints(keys)).tolist()
            return dict(zip(keys, homes, strict=True)) | live
        known = self._sampled(keys) | live
        # Under `never` a series may come with any key, so no partitioner says where it goes.
        name = None if self._route == "never" else common_partitioner(known, partitions)
        if name:
            unknown = (key for key in keys if key not in known)
            return {key: PARTITIONERS[name](key) % partitions for key in unknown} | known
        return known

    def _sampled(self, keys: Sequence[str]) -> dict[str, int]:
        """Where the latest records with these keys are. Their values need not be decoded."""
        wanted, found = {key.encode(errors="replace"): key for key in keys}, dict[str, int]()
        for number in range(self._replicas.partitions):
            for records in self._replicas.latest(self._input_topic, number, SAMPLE):
                found |= {wanted[key]: number for key in wanted.keys() & records.keys}
        return found
