"""A schema as the registry holds it, and the ids by which records name schemas."""

from collections.abc import Iterable, Mapping

import msgspec

HEADER_BYTES = 5


class RegisteredSchema(msgspec.Struct, frozen=True):
    """All that is needed to read the records with one id. The service also stores it."""

    kind: str  # AVRO, JSON or PROTOBUF
    texts: tuple[str, ...] = ()  # For Avro: the schemas that it refers to, and then its own.


Schemas = Mapping[int, RegisteredSchema]


def schema_id(payload: bytes) -> int | None:
    """The id in the payload's header, or None if it has none. Registries count from 1."""
    number = int.from_bytes(payload[:HEADER_BYTES])
    return number if len(payload) >= HEADER_BYTES and 0 < number < 2**31 else None


def headers(payloads: Iterable[bytes | None]) -> set[bytes]:
    return {payload[:HEADER_BYTES] for payload in payloads if payload is not None}


def schema_ids(payloads: Iterable[bytes | None]) -> set[int]:
    return set(filter(None, map(schema_id, headers(payloads))))
