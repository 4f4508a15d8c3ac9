"""Signing in to the registry, and the one line that each failure gets."""

import ssl

import pytest
import trustme

from streamer.config.fields import build
from streamer.config.settings import DecoderSettings
from streamer.errors import StreamerError
from streamer.formats.decoder import Decoder
from tests.broker import free_port
from tests.formats.producers import T, native, points
from tests.registry.producers import READING, avro
from tests.registry.server import register
from tests.servers import serving

PAYLOAD = avro(1, READING, native("a", T * 1000, 1.5))


@pytest.fixture(autouse=True)
def registered(registry):
    assert register(registry.url, READING) == 1


def decoder(**given):
    named = {f"schema_registry_{name}": value for name, value in given.items()}
    return Decoder(build(DecoderSettings, named))


def reads(decoder):
    return points(decoder.decode([PAYLOAD], [None], [0])) == [("a", T, 1.5)]


def refusal(**given):
    with pytest.raises(StreamerError) as caught:
        reads(decoder(**given))
    line = str(caught.value)
    assert line.isprintable() and "hunter" not in line
    return line


def test_a_schema_is_fetched_once_from_the_first_address_that_answers(registry):
    both = decoder(url=f"http://127.0.0.1:{free_port()},{registry.url}/")
    assert reads(both) and reads(both)
    assert registry.asked.count("/schemas/ids/1") == 1


def test_basic_sign_in(registry):
    registry.authorization = "Basic cmVhZGVyOmh1bnRlcjI="
    assert reads(decoder(url=registry.url, username="reader", password="hunter2"))
    assert "refuses access (401)" in refusal(url=registry.url, username="a", password="hunter3")


def test_a_token_file_is_read_again_after_a_refusal(registry, tmp_path):
    registry.authorization, token = "Bearer hunter2", tmp_path / "token"
    token.write_text("hunter1\n")
    same = decoder(url=registry.url, token_file=str(token))
    with pytest.raises(StreamerError, match="schema_registry_token"):
        reads(same)
    token.write_text("hunter2\n")
    assert reads(same)


def test_mutual_tls(registry, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    ca, client = str(tmp_path / "ca.pem"), str(tmp_path / "client.pem")
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(client)
    with serving(registry.answer, context) as url:
        assert reads(decoder(url=url, ca_file=ca, certificate_file=client))
        assert "Set schema_registry_ca_file" in refusal(url=url, certificate_file=client)
        assert "schema_registry_certificate_file" in refusal(url=url, ca_file=ca)
        assert "Cannot reach" in refusal(url=url.replace("https", "http"))


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (None, "Cannot reach"),
        ((503, "hunter2"), "failing or overloaded (503)"),
        ((429, {"error_code": 42901}), "failing or overloaded (429)"),
        ((403, {"error_code": 40301}), "refuses access (403)"),
        ((404, "no route"), "not as a schema registry does"),
        ((404, {"error_code": 404}), "not as a schema registry does"),
        ((200, "Please sign in"), "not as a schema registry does"),
        ((302, "", ("Location", "/elsewhere")), "answered 302"),
    ],
)
def test_only_the_registry_can_say_that_a_schema_is_unknown(registry, reply, words):
    registry.fault = lambda: reply
    assert words in refusal(url=registry.url, token="hunter2")
    assert "/elsewhere" not in registry.asked


def test_a_lost_reference_is_no_fault_of_the_record(registry):
    registry.listings[1]["references"] = [{"name": "A", "subject": "a/b", "version": 1}]
    assert "lacks version 1 of 'a/b'" in refusal(url=registry.url)


LOCAL = {"url": "http://127.0.0.1:1"}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"url": "http://reader:hunter2@127.0.0.1:1"}, "Wrong setting schema_registry_url"),
        ({"url": "127.0.0.1:1"}, "Write http://host:port"),
        ({"token": "hunter2"}, "Set schema_registry_url"),
        (LOCAL | {"username": "a"}, "STREAMER_SCHEMA_REGISTRY_PASSWORD"),
        (LOCAL | {"password": "hunter2"}, "needs schema_registry_username"),
        (LOCAL | {"username": "a", "password": "hunter2", "token": "hunter2"}, "Keep one"),
        (LOCAL | {"token": "hunter2\nmore"}, "one line"),
        (LOCAL | {"token_file": "hunter2"}, "Cannot read schema_registry_token_file"),
        (LOCAL | {"ca_file": "ca.pem"}, "not https"),
        (LOCAL | {"key_file": "client.key"}, "set alone"),
        ({"url": "https://127.0.0.1:1", "ca_file": "absent"}, "schema_registry_ca_file: No such"),
    ],
)
def test_wrong_settings_are_refused_before_any_request(given, words):
    assert words in refusal(**given)
