"""TLS and SASL against a real broker, and the one line that each mistake gets."""

import contextlib
import os
import re
import socket
import subprocess
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import trustme
from cryptography.hazmat.primitives import serialization
from kafka import TopicPartition
from kafka import admin as requests

from streamer.bus.client import connection
from streamer.bus.client.cluster import Cluster
from streamer.bus.tokens.aws import sign_token
from streamer.config.fields import build
from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError
from tests.broker import Broker, free_port
from tests.programs import eventually, require
from tests.servers import STREAMER, running

PASSWORD = "hunter2,= with spaces"
WRONG = "hunter3"
SCRAM = ("SCRAM-SHA-256", "SCRAM-SHA-512")
TLS = {"security_protocol": "SSL", "ssl_ca_file": "ca.pem"}
MUTUAL = TLS | {"ssl_certificate_file": "client.pem", "ssl_key_file": "client.key"}
SASL = {"security_protocol": "SASL_PLAINTEXT", "sasl_username": "reader", "sasl_password": PASSWORD}
SASL_TLS = SASL | TLS | {"security_protocol": "SASL_SSL"}
TOKENS = TLS | {"security_protocol": "SASL_SSL"}


def write_identity(folder, name, certificate, password=None):
    """As name.pem and name.key, and together as name.both."""
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    encryption = serialization.NoEncryption()
    if password:
        encryption = serialization.BestAvailableEncryption(password.encode())
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    )
    chain = certificate.cert_chain_pems[0].bytes()
    for ending, content in {"pem": chain, "key": pem, "both": pem + chain}.items():
        (folder / f"{name}.{ending}").write_bytes(content)


def allow(topic, user):
    """Only this user may describe the topic, and nobody may do more."""
    pattern = requests.ResourcePattern(requests.ResourceType.TOPIC, topic)
    describe, allowed = requests.ACLOperation.DESCRIBE, requests.ACLPermissionType.ALLOW
    return requests.ACL(user, "*", describe, allowed, pattern)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    require("java", "mvn")
    folder = tmp_path_factory.mktemp("secure")
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    write_identity(folder, "broker", authority.issue_cert("127.0.0.1"))
    write_identity(folder, "client", authority.issue_cert("client"))
    write_identity(folder, "locked", authority.issue_cert("client"), PASSWORD)
    write_identity(folder, "stranger", stranger.issue_cert("client"))
    (folder / "password").write_text(PASSWORD + "\r\n")
    listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_PLAINTEXT", "SASL_TLS": "SASL_SSL"}
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": "true",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.both",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_tls.sasl.enabled.mechanisms": ",".join(
            ["PLAIN", "OAUTHBEARER", *SCRAM]
        ),
        # With this, a session ends when its token expires.
        "listener.name.sasl_tls.oauthbearer.connections.max.reauth.ms": 3_600_000,
    }
    security = "org.apache.kafka.common.security"
    for listener in ("sasl", "sasl_tls"):
        login = f'{security}.plain.PlainLoginModule required user_reader="{PASSWORD}";'
        properties[f"listener.name.{listener}.plain.sasl.jaas.config"] = login
    for mechanism in SCRAM:
        login = f"{security}.scram.ScramLoginModule required;"
        properties[f"listener.name.sasl_tls.{mechanism.lower()}.sasl.jaas.config"] = login
    properties["listener.name.sasl_tls.oauthbearer.sasl.jaas.config"] = (
        f"{security}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
    )
    broker = Broker(folder, listeners=listeners | {"LOST": "PLAINTEXT"}, properties=properties)
    advertised = {name: broker.address(name) for name in broker.ports}
    advertised["LOST"] = f"127.0.0.1:{free_port()}"
    broker.properties["advertised.listeners"] = ",".join(map("://".join, advertised.items()))
    with broker, connection.admin(KafkaSettings(bootstrap_servers=broker.bootstrap)) as admin:
        for mechanism in SCRAM:
            user = requests.UserScramCredentialUpsertion("reader", mechanism, PASSWORD)
            assert admin.alter_user_scram_credentials([user]) == {"reader": None}
        admin.create_topics(
            ["events", "input", "slow", "hidden", "unreadable"], wait_for_metadata=True
        )
        admin.create_acls([allow("hidden", "User:other"), allow("unreadable", "User:reader")])
        yield broker


@pytest.fixture
def at(broker, monkeypatch):
    monkeypatch.chdir(broker.folder)
    return lambda listener, **given: KafkaSettings(
        bootstrap_servers=broker.address(listener), **given
    )


@pytest.mark.parametrize(
    ("listener", "given"),
    [
        ("TLS", TLS),
        ("MUTUAL", MUTUAL),
        ("MUTUAL", TLS | {"ssl_certificate_file": "locked.both", "ssl_key_password": PASSWORD}),
        (
            "MUTUAL",
            TLS | {"ssl_certificate_file": "locked.both", "ssl_key_password_file": "password"},
        ),
        ("SASL", SASL),
        ("SASL_TLS", SASL_TLS | {"sasl_password": None, "sasl_password_file": "password"}),
        *[("SASL_TLS", SASL_TLS | {"sasl_mechanism": mechanism}) for mechanism in SCRAM],
    ],
)
def test_a_transaction_goes_in_and_comes_out(at, listener, given):
    settings, payload = at(listener, **given), os.urandom(300_000)  # many TLS records
    producer = connection.producer(settings, transactional_id="secure")
    producer.init_transactions()
    producer.begin_transaction()
    offset = producer.send("events", payload).get().offset
    producer.commit_transaction()
    producer.close()
    consumer, partition = connection.consumer(settings), TopicPartition("events", 0)
    consumer.assign([partition])
    consumer.seek(partition, offset)
    assert eventually(lambda: consumer.poll(500))[partition][0].value == payload
    consumer.close()


def refusal(settings, connect=connection.admin, patient=True):
    with pytest.raises(StreamerError) as caught:
        connect(settings)
    line = str(caught.value)
    assert "\n" not in line and "hunter" not in line
    # A refusal takes all of its timeout. A short one may pass before a busy broker has answered.
    if patient and "no answer" in line:
        return refusal(replace(settings, connect_timeout=20), connect, patient=False)
    return caught.value


@pytest.mark.parametrize(
    ("listener", "given", "words"),
    [
        ("TLS", {"security_protocol": "SSL"}, "Cannot trust the certificate .* ssl_ca_file"),
        ("MUTUAL", TLS, "client certificate"),
        ("MUTUAL", TLS | {"ssl_certificate_file": "stranger.both"}, "client certificate"),
        ("SASL", SASL | {"sasl_password": WRONG}, "refused to sign in 'reader' .* password"),
        ("SASL_TLS", SASL_TLS | {"sasl_password": WRONG, "sasl_mechanism": SCRAM[1]}, "password"),
        ("SASL", SASL | {"sasl_mechanism": SCRAM[0]}, "sasl_mechanism"),
        ("SASL", {}, "wants SASL"),
        ("PLAINTEXT", SASL, "does not use SASL"),
        ("TLS", {}, r"security_protocol \(now PLAINTEXT\)"),
        ("PLAINTEXT", TLS, r"security_protocol \(now SSL\)"),
        ("CONTROLLER", {}, "is a controller"),
    ],
)
def test_a_refusal_names_its_cause(at, listener, given, words):
    assert re.search(words, str(refusal(at(listener, connect_timeout=2, **given))))


def test_the_host_name_must_be_on_the_certificate(at, broker):
    by_name = f"localhost:{broker.ports['TLS']}"
    settings = KafkaSettings(bootstrap_servers=by_name, connect_timeout=2, **TLS)
    assert "not valid for 'localhost'" in str(refusal(settings))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (TLS | {"ssl_ca_file": "absent.pem"}, "ssl_ca_file: No such file"),
        (TLS | {"ssl_ca_file": "password"}, "ssl_ca_file.*PEM"),
        (MUTUAL | {"ssl_key_file": "stranger.key"}, "ssl_key_file"),
        (TLS | {"ssl_certificate_file": "locked.both"}, "ssl_key_password"),
        (
            TLS | {"ssl_certificate_file": "locked.both", "ssl_key_password": WRONG},
            "ssl_key_password",
        ),
        (
            SASL | {"sasl_password": None, "sasl_password_file": WRONG},
            "sasl_password_file: No such",
        ),
        (SASL | {"sasl_password_file": "password"}, "Keep one"),
    ],
)
def test_a_wrong_file_is_named(at, given, words):
    assert re.search(words, str(refusal(at("TLS", **given))))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"ssl_ca_file": "ca.pem"}, "security_protocol is PLAINTEXT"),
        ({"security_protocol": "SSL", "sasl_password": WRONG}, "security_protocol is SSL"),
        ({"security_protocol": "SASL_SSL", "sasl_username": "reader"}, "STREAMER_SASL_PASSWORD"),
        ({"sasl_password": [WRONG]}, "Wrong setting sasl_password"),
        ({"bootstrap_servers": f"kafka://reader:{WRONG}@localhost:9092"}, "host:port"),
        ({"bootstrap_servers": "localhost:99999"}, "host:port"),
        ({"input_topic": "two words"}, "input_topic"),
        ({"input_topic": "alerts"}, "the same"),
    ],
)
def test_wrong_settings_are_refused_before_connecting(given, words):
    assert words in str(refusal(given, lambda given: build(KafkaSettings, given)))


def test_settings_do_not_show_their_secrets():
    assert "hunter" not in repr(KafkaSettings(**SASL, ssl_key_password=WRONG))


@pytest.mark.parametrize("connect", [connection.admin, connection.consumer, connection.producer])
def test_an_absent_broker_may_come_back_and_leaves_no_thread(connect):
    before = set(threading.enumerate())
    settings = KafkaSettings(bootstrap_servers=f"127.0.0.1:{free_port()}", connect_timeout=0.3)
    error = refusal(settings, connect)
    assert isinstance(error, connection.Unreachable) and "connection refused" in str(error)
    assert set(threading.enumerate()) <= before


def test_a_port_that_never_answers():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"127.0.0.1:{mute.getsockname()[1]}"
        settings = KafkaSettings(bootstrap_servers=address, connect_timeout=0.3)
        assert "no answer" in str(refusal(settings, patient=False))


def test_a_broker_that_advertises_a_wrong_address(at):
    settings = at("LOST", connect_timeout=2)
    with Cluster(settings) as cluster, pytest.raises(StreamerError, match="advertised"):
        cluster.require("events", "input_topic")


@pytest.fixture
def over_sasl(broker, monkeypatch):
    variables = {
        "BOOTSTRAP_SERVERS": broker.address("SASL_TLS"),
        "SECURITY_PROTOCOL": "SASL_SSL",
        "SSL_CA_FILE": str(broker.folder / "ca.pem"),
        "SASL_MECHANISM": "SCRAM-SHA-512",
        "SASL_USERNAME": "reader",
        "SASL_PASSWORD": PASSWORD,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"STREAMER_{name}", value)


@pytest.mark.parametrize("topic", ["hidden", "unreadable"])
def test_a_topic_that_the_acls_deny(over_sasl, command, topic):
    ending, _ = command("tail", f"--alerts-topic={topic}")
    assert "denies access" in ending and topic in ending


def test_check_names_each_missing_right(over_sasl, at, command):
    def deny(kind, name, operation, pattern="LITERAL"):
        kind, pattern = requests.ResourceType[kind], requests.ACLResourcePatternType[pattern]
        resource, rule = requests.ResourcePattern(kind, name, pattern), requests.ACLPermissionType
        admin.create_acls(
            [
                requests.ACL("User:*", "*", requests.ACLOperation.ALL, rule.ALLOW, resource),
                requests.ACL(
                    "User:reader", "*", requests.ACLOperation[operation], rule.DENY, resource
                ),
            ]
        )

    def reported(group, words):
        return words in str(command("check", f"--group={group}", "--input-topic=empty")[0])

    with connection.admin(at("PLAINTEXT")) as admin:
        admin.create_topics(["empty", "a.routed"], wait_for_metadata=True)
        deny("TOPIC", "a.routed", "DELETE")
        deny("GROUP", "b", "READ")
        deny("TRANSACTIONAL_ID", "c-", "WRITE", "PREFIXED")
        deny("TOPIC", "d.", "CREATE", "PREFIXED")
        deny("CLUSTER", "kafka-cluster", "CREATE")
        # As on a managed service, the brokers' own settings cannot be read.
        deny("CLUSTER", "kafka-cluster", "DESCRIBE_CONFIGS")
    eventually(lambda: reported("a", "denies Delete on the topic 'a.routed'"))
    eventually(lambda: reported("b", "denies Read on the group 'b'"))
    eventually(lambda: reported("c", "Write on transactional ids with the prefix 'c-'"))
    eventually(lambda: reported("d", "Cannot create the topic 'd.routed'"))
    assert command("check", "--group=e", "--input-topic=empty")[0] == 0


def test_the_service_works_over_sasl_and_leaves_its_password_nowhere(
    over_sasl, at, broker, command
):
    producer, log = connection.producer(at("PLAINTEXT")), broker.folder / "run.log"
    for value in [9, 11] * 50 + [99]:
        producer.send("input", b'{"value": %d}' % value, b"a")
    producer.close()
    flags = ["--input-topic=input", "--model=normal", "--metrics-port=0", "--client-log"]
    with running(*STREAMER, "run", *flags, log=log) as service:
        eventually(lambda: '"value":99' in command("tail", "--json", "--no-follow")[1], 300)
        service.terminate()
        assert service.wait() == 0
    assert "Authenticated as reader" in log.read_text() and "hunter" not in log.read_text()
    state = b"".join(map(Path.read_bytes, broker.folder.glob("data/streamer.state-*/*.log")))
    assert b"alpha" in state and b"hunter" not in state


def test_a_wrong_password_ends_a_command_with_one_line(over_sasl, monkeypatch):
    monkeypatch.setenv("STREAMER_SASL_PASSWORD", WRONG)
    done = subprocess.run(
        [*STREAMER, "tail", "--connect-timeout=5"], capture_output=True, text=True
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "Check the password" in line and WRONG not in line


def test_the_service_signs_in_again_as_its_tokens_expire(at, broker, issuer, command, monkeypatch):
    issuer.seconds, log = 4, broker.folder / "tokens.log"
    given = TOKENS | issuer.settings | {"oauth_extensions": "logicalCluster=a,identityPoolId=b"}
    for name, value in given.items():
        monkeypatch.setenv(f"STREAMER_{name.upper()}", value)
    flags = [f"--bootstrap-servers={broker.address('SASL_TLS')}", "--alerts-topic=slow-alerts"]
    own = ["--input-topic=slow", "--group=slow", "--model=normal", "--metrics-port=0"]

    def sign_ins():
        """The most that one connection has made. The log names each by its local port."""
        found = re.findall(r"<-(\d+)].*Authenticated via SASL / OAuth", log.read_text())
        return max(Counter(found).values(), default=0)

    with running(*STREAMER, "run", *flags, *own, "--client-log", log=log) as service:
        eventually(lambda: "Partition 0 starts" in log.read_text() and sign_ins() >= 2, 300)
        expired = max(issuer.issued.copy().values())
        eventually(lambda: time.time() > expired)
        producer = connection.producer(at("PLAINTEXT"))
        for value in [9, 11] * 50 + [99]:
            producer.send("slow", b'{"value": %d}' % value, b"a")
        producer.close()
        eventually(lambda: '"value":99' in command("tail", *flags, "--json", "--no-follow")[1])
        service.terminate()
        assert service.wait() == 0
    assert not any(word in log.read_text() for word in ["hunter", *issuer.issued])


def test_a_refused_token_is_not_used_again(at, issuer):
    settings = at("SASL_TLS", connect_timeout=2, **TOKENS | issuer.settings)
    issuer.fault = lambda: (200, {"access_token": "revoked", "expires_in": "3600"})
    assert "refused the token of 'reader'" in str(refusal(settings))
    issuer.fault = None
    eventually(lambda: connects(settings))


def connects(settings):
    with contextlib.suppress(connection.Unreachable), connection.admin(settings):
        return True


def test_a_wrong_client_secret_is_named(at, issuer):
    settings = at("SASL_TLS", **TOKENS | issuer.settings | {"sasl_password": WRONG})
    assert "refused the client 'reader' (invalid_client)" in str(refusal(settings))


def test_an_iam_token_reaches_the_broker(at, aws_variables):
    """Only Amazon's brokers can accept it."""
    settings = at("SASL_TLS", connect_timeout=2, sasl_mechanism="AWS_MSK_IAM", **TOKENS)
    sign_token(settings)  # The first call imports much, which may outlast the timeout.
    assert "refused the IAM token" in str(refusal(settings))
