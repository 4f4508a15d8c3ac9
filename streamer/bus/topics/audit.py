"""Broker settings and missing rights that would keep a worker from committing.

Kafka answers most of these with a timeout, or only once the service first needs the right. Each
function returns a line with the cause and the cure for every fault that it can see.
"""

import contextlib

from kafka import errors as kafka_errors
from kafka.admin import MemberToRemove

from streamer.bus.client.cluster import Cluster
from streamer.bus.client.member import new_name
from streamer.bus.client.transaction import Committer
from streamer.config.service import ServiceSettings

# The topics in which Kafka keeps transactions and groups, and the settings that create them.
INTERNAL = {
    "__transaction_state": "transaction.state.log.replication.factor",
    "__consumer_offsets": "offsets.topic.replication.factor",
}
NO_COORDINATOR = (
    "Check that the cluster has as many brokers as transaction.state.log.replication.factor and "
    "offsets.topic.replication.factor ask for, and that its topics have min.insync.replicas."
)


def broker_faults(cluster: Cluster, settings: ServiceSettings) -> list[str]:
    """A managed service may hide the brokers' settings, and then this finds nothing."""
    configs, brokers, faults = cluster.broker_configs(), len(cluster.brokers()), []
    for topic, name in INTERNAL.items():
        if int(configs.get(name, 0)) > brokers and not _may_exist(cluster, topic):
            faults.append(
                f"Kafka cannot create {topic}, because {name} is {configs[name]} and the count of "
                f"running brokers is {brokers}. Start more, or lower that setting on the brokers."
            )
    limits = [
        ("transaction_timeout", "Lower", "transaction.max.timeout.ms"),
        ("session_timeout", "Lower", "group.max.session.timeout.ms"),
        ("session_timeout", "Raise", "group.min.session.timeout.ms"),
    ]
    for setting, cure, name in limits:
        ours = getattr(settings, setting)
        limit = int(configs[name]) / 1000 if name in configs else ours
        if ours > limit if cure == "Lower" else ours < limit:
            faults.append(f"The brokers' {name} is {configs[name]}. {cure} {setting} to {limit:g}.")
    return faults


def missing_rights(cluster: Cluster, settings: ServiceSettings) -> list[str]:
    """The rights of docs/guarantees.md that the brokers deny, on the topics that exist so far."""
    own = {"READ", "WRITE", "DESCRIBE_CONFIGS"}
    needed = {
        settings.input_topic: {"READ", "DESCRIBE_CONFIGS"},
        settings.alerts_topic: {"WRITE"},
        settings.state_topic: own,
        settings.routed_topic: own | {"DELETE"},
        settings.dead_letters: own - {"READ"},
    }
    lacking = {}
    for topic, rights in needed.items():
        try:
            if (found := cluster.topics([topic])) and found[topic].rights:
                lacking[f"the topic {topic!r}"] = rights - found[topic].rights
        except kafka_errors.TopicAuthorizationFailedError:
            lacking[f"the topic {topic!r}"] = rights
    try:
        # Removing a member that does not exist changes nothing, but needs the right to join.
        nobody = [MemberToRemove(member_id=new_name(settings))]
        cluster.ask(lambda: cluster.admin.remove_group_members(settings.group, nobody))
    except kafka_errors.GroupAuthorizationFailedError:
        lacking[f"the group {settings.group!r}"] = {"READ"}
    except kafka_errors.CoordinatorNotAvailableError:
        return [f"Kafka has no coordinator for the group. {NO_COORDINATOR}"]
    except kafka_errors.BrokerResponseError:  # such as that the group does not exist yet
        pass
    return [
        f"Kafka denies {', '.join(sorted(right.title().replace('_', '') for right in rights))} "
        f"on {resource}. Grant that in the ACLs."
        for resource, rights in lacking.items()
        if rights
    ]


def transaction_faults(settings: ServiceSettings) -> list[str]:
    """Register a transactional id as a worker would, which shows what hidden settings do."""
    try:
        with contextlib.closing(Committer(settings, new_name(settings))) as committer:
            committer.start()
    except kafka_errors.KafkaTimeoutError:
        return [f"Kafka does not start a transaction. {NO_COORDINATOR}"]
    except kafka_errors.KafkaError as error:
        if "Authorization" in repr(error):
            ids = f"transactional ids with the prefix '{settings.group}-'"
            return [f"Kafka denies Write on {ids}. Grant that in the ACLs."]
        return [f"Kafka refuses a transaction: {error}. Check transaction_timeout."]
    return []


def _may_exist(cluster: Cluster, topic: str) -> bool:
    try:
        return bool(cluster.topics([topic]))
    except kafka_errors.TopicAuthorizationFailedError:
        return True
