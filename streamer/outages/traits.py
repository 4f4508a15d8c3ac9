"""What a series measures and where, as far as its key and labels tell."""

import re
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from streamer.events import Alert

# The conventional names of labels, with any dot written as an underscore. The first that a series
# has is the one that counts.
SERVICES = (
    *("service", "service_name", "app", "application", "app_kubernetes_io_name"),
    *("k8s_deployment_name", "deployment"),
)
HOSTS = (
    *("host", "hostname", "host_name", "pod", "pod_name", "k8s_pod_name", "instance"),
    *("service_instance_id", "node", "k8s_node_name", "server", "machine"),
)
# A service of the same name in another of these is another service.
ENVIRONMENTS = (
    *("env", "environment", "deployment_environment", "deployment_environment_name"),
    *("namespace", "service_namespace", "k8s_namespace_name"),
)
# These vary among the hosts of one service.
PLACES = frozenset(HOSTS) | {
    *("zone", "az", "availability_zone", "cloud_availability_zone", "rack", "dc", "datacenter"),
    *("region", "cloud_region"),
}

_LABEL = re.compile(r'(?<=[{,])\s*([^\\"{},=\s]+)="((?:[^\\"]|\\.)*)"')
_SEPARATOR = re.compile(r"[./:| ]")
_NUMBER = re.compile(r"\d+")

Label = tuple[str, str]


class Traits(NamedTuple):
    metric: str
    labels: Mapping[str, str]
    service: Label | None
    host: Label | None
    scope: Hashable  # Its service, or else all of its labels that are not about a place.
    source: Hashable  # Its host, or else all of its labels. The series of one source move together.


def traits_of(alert: Alert) -> Traits:
    metric, brace, rest = alert.key.partition("{")
    labels = alert.labels or dict(_LABEL.findall(brace + rest))
    if not labels:
        return _of_path(alert.key)
    if not brace:
        # A key such as `web-1.cpu` may repeat its labels.
        values = set(labels.values())
        metric = ".".join(part for part in _SEPARATOR.split(metric) if part not in values) or metric
    known = {name.lower().replace(".", "_"): (name, value) for name, value in labels.items()}
    service = next((known[name] for name in SERVICES if name in known), None)
    host = next((known[name] for name in HOSTS if name in known), None)
    if service:
        scope = service[1], *(known[name][1] for name in ENVIRONMENTS if name in known)
    else:
        scope = tuple(sorted(f"{name}={known[name][1]}" for name in known.keys() - PLACES))
    source = host[1] if host else tuple(sorted(labels.items()))
    return Traits(metric, labels, service, host, scope, source)


def _of_path(key: str) -> Traits:
    """Read a key without labels, such as `cart.web12.latency` or `checkout.errors`.

    Its source ends with the first part that holds a number, or else before the last part.
    """
    parts = _SEPARATOR.split(key)
    numbered = (at for at, part in enumerate(parts, 1) if _NUMBER.search(part))
    source = ".".join(parts[: next(numbered, len(parts) - 1)]) or key
    return Traits(_NUMBER.sub("*", key), {}, None, None, (), source)
