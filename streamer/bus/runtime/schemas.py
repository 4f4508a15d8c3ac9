"""Fetches the schemas that records name, while their partition waits and the worker goes on."""

import logging
import math
import threading
import time
from collections.abc import Collection
from typing import NamedTuple

from kafka import TopicPartition

from streamer.bus.client.cluster import label
from streamer.bus.client.records import RecordColumns
from streamer.config.settings import RunSettings
from streamer.errors import StreamerError
from streamer.formats.registry.client import Registry
from streamer.formats.registry.schemas import Schemas, schema_ids

log = logging.getLogger(__name__)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 5.0  # between attempts
REMINDER_SECONDS = 300.0  # between lines about the same failure
UNKNOWN_SECONDS = 10.0  # for which the registry's word that it lacks a schema is believed
# A replica may not have a new schema yet, so it is asked again after a pause. That happens only
# once a minute, or a flood of damaged records would slow the stream down.
REPLICA_SECONDS, DOUBT_SECONDS = 2.0, 60.0
MAX_KEY_SCHEMAS = 100  # Keys that seem to name more at once are binary numbers.


class _Need(NamedTuple):
    values: set[int]  # the ids that the records' values name
    keys: set[int]
    offset: int | None  # at which the partition waits, or None if this is only a sample
    since: float


class SchemaLookup:
    """The requests run in a thread, so that a registry that hangs cannot hold up the group."""

    def __init__(self, settings: RunSettings) -> None:
        self._registry = Registry(settings) if settings.schema_registry_url else None
        self._topic = settings.input_topic
        # The thread only ever replaces these two, so they are safe to read at any time.
        self.found: Schemas = {}
        self._unknown: dict[int, float] = {}  # when the registry last said so of each id
        self._needs: dict[TopicPartition, _Need] = {}
        self._thread: threading.Thread | None = None
        self._next_attempt, self._pause = 0.0, FIRST_PAUSE
        self._fault, self._told, self._doubted = "", 0.0, -math.inf

    @property
    def stalled(self) -> bool:
        """True while a partition waits for a registry that is failing."""
        return bool(self._needs and self._fault)

    def can_read(self, records: RecordColumns) -> bool:
        """True if the registry has answered for all these records. If not, it will be asked."""
        if not (self._registry and records and records.source.topic == self._topic):
            return True
        earlier = self._needs.pop(records.source, None)
        keys = schema_ids(records.keys)
        need = _Need(
            schema_ids(records.values),
            keys if len(keys) <= MAX_KEY_SCHEMAS else set(),
            int(records.offsets[0]),
            earlier.since if earlier else time.monotonic(),
        )
        if self._missing(need):
            self._needs[records.source] = need
        return records.source not in self._needs

    def waiting(self, partitions: Collection[TopicPartition]) -> set[TopicPartition]:
        """Those of the worker's partitions that must not be read yet. Call this often."""
        self._needs = {p: need for p, need in self._needs.items() if p in partitions}
        needs = {p: need for p, need in self._needs.items() if self._missing(need)}
        idle = not (self._thread and self._thread.is_alive())
        if needs and idle and time.monotonic() >= self._next_attempt:
            self._thread = threading.Thread(target=self._attempt, args=[needs], daemon=True)
            self._thread.start()
        return set(needs)

    def try_for(self, records: RecordColumns) -> Schemas:
        """The schemas that are known after a short wait, for a sample that need not be whole."""
        if not self.can_read(records):
            self._needs[records.source] = self._needs[records.source]._replace(offset=None)
            earlier = self._thread
            self.waiting(self._needs)
            if self._thread and self._thread is not earlier:
                self._thread.join(REPLICA_SECONDS)
            del self._needs[records.source]
        return self.found

    def _missing(self, need: _Need) -> set[int]:
        fresh = need.since - UNKNOWN_SECONDS
        unfound = (need.values | need.keys) - self.found.keys()
        return {number for number in unfound if self._unknown.get(number, -math.inf) < fresh}

    def _attempt(self, needs: dict[TopicPartition, _Need]) -> None:
        failed = reported = False
        for partition, need in needs.items():
            try:
                self._fetch(need)
            except StreamerError as error:
                if need.offset is not None and not reported:
                    self._report(str(error), f"{label(partition)} waits at offset {need.offset}")
                    reported = True
                failed = True
        if failed:
            self._next_attempt = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, LONGEST_PAUSE)
        elif self._fault:
            log.info("The schema registry answers again.")
            self._fault, self._pause = "", FIRST_PAUSE

    def _fetch(self, need: _Need) -> None:
        absent = self._find(self._missing(need))
        if absent & need.values and time.monotonic() >= self._doubted + DOUBT_SECONDS:
            time.sleep(REPLICA_SECONDS)
            absent = self._find(absent)
            self._doubted = time.monotonic()
        now = time.monotonic()
        recent = {n: when for n, when in self._unknown.items() if now - when < DOUBT_SECONDS}
        self._unknown = recent | dict.fromkeys(absent, now)

    def _find(self, numbers: set[int]) -> set[int]:
        """Fetch these schemas, and return the ids that the registry does not know."""
        assert self._registry
        for number in sorted(numbers):
            if schema := self._registry.find(number):
                self.found = {**self.found, number: schema}
        return numbers - self.found.keys()

    def _report(self, fault: str, place: str) -> None:
        if fault != self._fault or time.monotonic() >= self._told + REMINDER_SECONDS:
            log.warning("%s %s until its schemas can be fetched.", fault, place)
            self._told = time.monotonic()
        self._fault = fault
