"""Telegraf's metrics, with the types that none of its encodings carries.

The names are no guide: `net_bytes_recv` is a counter, and `mem_total` is a gauge. The types below
follow the source and the documentation of each input. A field that is not listed stays untyped.
"""

from fnmatch import fnmatchcase
from functools import lru_cache

from streamer.events import Kind
from streamer.formats.records.mapping import Mapping

COUNTER, GAUGE, SPORADIC, UNSCORED = Kind.COUNTER, Kind.GAUGE, Kind.SPORADIC, Kind.UNSCORED
# The kernel's network statistics are all counters, apart from a few settings and current values.
_NETWORK_GAUGES = "*currestab *maxconn *rtoalgorithm *rtomin *rtomax *defaultttl *forwarding"

# For each measurement, the patterns of its fields in lower case. The first that matches applies.
# Clocks and process ids are not scored, because they measure nothing.
TYPES: dict[str, dict[Kind, str]] = {
    "cpu": {COUNTER: "time_*", GAUGE: "usage_*"},
    "mem": {GAUGE: "*"},
    "swap": {COUNTER: "in out", GAUGE: "total used free used_percent"},
    "disk": {GAUGE: "total free used used_percent inodes_*"},
    "diskio": {
        COUNTER: "reads writes *_bytes *_time merged_*",
        GAUGE: "iops_in_progress io_util",
        SPORADIC: "io_await io_svctm",
    },
    "net": {
        GAUGE: f"speed {_NETWORK_GAUGES}",
        COUNTER: "bytes_* packets_* err_* drop_* icmp* ip_* tcp_* udp*",
    },
    "netstat": {GAUGE: "tcp_* udp_socket"},
    "nstat": {GAUGE: _NETWORK_GAUGES, COUNTER: "*"},
    "system": {UNSCORED: "uptime", GAUGE: "load* n_*"},
    "processes": {GAUGE: "*"},
    "kernel": {
        UNSCORED: "boot_time",
        COUNTER: "context_switches interrupts processes_forked disk_pages_* ksm_full_scans",
        GAUGE: "entropy_avail ksm_*",
    },
    "kernel_vmstat": {
        COUNTER: "pg* pswp* numa_* thp_* compact_* nr_dirtied nr_written nr_vmscan_* nr_foll_*",
        GAUGE: "nr_*",
    },
    "pressure": {COUNTER: "total", GAUGE: "avg*"},
    "interrupts": {COUNTER: "cpu* total count"},
    "soft_interrupts": {COUNTER: "cpu* total count"},
    "conntrack": {GAUGE: "ip_conntrack_* entries", COUNTER: "*"},
    "linux_sysctl_fs": {GAUGE: "*"},
    "procstat": {
        UNSCORED: "pid ppid created_at",
        GAUGE: "cpu_usage memory_* num_* rlimit_* *_priority signals_pending",
        COUNTER: "cpu_time* *_faults *_context_switches *_bytes read_count write_count",
    },
    "procstat_lookup": {GAUGE: "*"},
    "docker": {GAUGE: "n_* memory_total"},
    "docker_container_cpu": {GAUGE: "usage_percent", COUNTER: "usage_* throttling_*"},
    "docker_container_mem": {COUNTER: "pg* total_pg* failcnt", GAUGE: "*"},
    "docker_container_net": {COUNTER: "rx_* tx_*"},
    "docker_container_blkio": {COUNTER: "io_service*"},
    "docker_container_status": {UNSCORED: "pid started_at finished_at uptime_ns"},
    "nginx": {COUNTER: "accepts handled requests", GAUGE: "active reading writing waiting"},
    "apache": {
        UNSCORED: "uptime serveruptimeseconds",
        COUNTER: "totalaccesses totalkbytes totalduration cpuuser cpusystem cpuchildren*",
        GAUGE: "*workers conns* load* scboard_* *persec *perreq cpuload",
    },
    "redis": {
        UNSCORED: "uptime lru_clock rdb_last_save_time rdb_last_save_time_elapsed",
        GAUGE: "total_system_memory total_blocking_keys* total_watched_keys used_memory* *clients "
        "instantaneous_* keyspace_hitrate rdb_changes_since_last_save",
        COUNTER: "total_* used_cpu_* keyspace_* expired_keys evicted_keys rejected_connections "
        "sync_* master_repl_offset",
    },
    "redis_keyspace": {GAUGE: "*"},
    "redis_cmdstat": {COUNTER: "*calls usec", GAUGE: "usec_per_call"},
    "redis_errorstat": {COUNTER: "total"},
    "memcached": {
        UNSCORED: "uptime",
        COUNTER: "cmd_* *_hits *_misses bytes_read bytes_written total_* evict* auth_*",
        GAUGE: "bytes curr_* limit_maxbytes threads",
    },
    "internal_agent": {COUNTER: "gather_errors gather_timeouts metrics_*"},
    "internal_gather": {COUNTER: "errors gather_timeouts metrics_*", GAUGE: "gather_time_ns"},
    "internal_write": {COUNTER: "errors metrics_*", GAUGE: "buffer_* write_time_ns"},
    "internal_memstats": {
        COUNTER: "frees mallocs num_gc pointer_lookups total_alloc_bytes",
        GAUGE: "*",
    },
}
# Telegraf's `prometheus` input names each metric's one field after its type. A histogram has a
# field for each bucket, named after its bound.
SCRAPED = {COUNTER: "counter", GAUGE: "gauge"}
SCRAPED_HISTOGRAM = {COUNTER: "count sum", UNSCORED: "*"}


class Telegraf(Mapping):
    def field_kinds(self, name: str, fields: tuple[str, ...]) -> bytes:
        types = SCRAPED_HISTOGRAM if "+Inf" in fields else TYPES.get(name, SCRAPED)
        choices = tuple(types.items())
        return bytes(_kind(choices, field.lower()) for field in fields)


@lru_cache(1 << 12)  # Every host sends the same fields.
def _kind(choices: tuple[tuple[Kind, str], ...], field: str) -> Kind:
    for kind, patterns in choices:
        if any(fnmatchcase(field, pattern) for pattern in patterns.split()):
            return kind
    return Kind.UNTYPED
