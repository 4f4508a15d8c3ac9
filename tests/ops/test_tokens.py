"""Getting and renewing tokens. `test_security.py` signs in to a real broker with them."""

import base64
import os
import ssl
import sys
import threading
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
import trustme

from streamer.bus.client.diagnosis import SignInRefused, Unreachable
from streamer.bus.tokens import cache
from streamer.bus.tokens.aws import sign_token
from streamer.bus.tokens.oauth import request_token
from streamer.config.fields import build
from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError
from tests.programs import eventually
from tests.servers import serving

IAM = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}


def settings(issuer, **given):
    return KafkaSettings(security_protocol="SASL_SSL", **issuer.settings | given)


@pytest.mark.parametrize("form_encoded", [True, False])
def test_a_secret_with_odd_characters_suits_either_kind_of_server(issuer, form_encoded):
    issuer.credentials = "reader", "hunter+2%41:"
    issuer.decode = issuer.decode if form_encoded else str
    token, seconds = request_token(settings(issuer, sasl_password=issuer.credentials[1]))
    assert [token] == list(issuer.issued) and seconds == 3600


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (None, Unreachable, "Cannot reach the token endpoint"),
        ((503, ""), Unreachable, "failing or overloaded"),
        ((400, {"error": "invalid_scope", "why": "hunter2"}), SignInRefused, "(invalid_scope)"),
        ((404, ""), SignInRefused, "Check oauth_token_url"),
        ((200, {"access_token": "hunter2\n"}), SignInRefused, "with no token"),
        ((302, "", ("Location", "/elsewhere")), SignInRefused, "answered 302"),
    ],
)
def test_a_failure_says_whether_it_is_an_outage(issuer, reply, kind, words):
    issuer.fault = lambda: reply
    with pytest.raises(StreamerError) as caught:
        request_token(settings(issuer))
    assert caught.type is kind and words in str(caught.value) and "hunter" not in str(caught.value)


def test_the_endpoint_must_be_trusted(issuer, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    with serving(issuer.answer, context) as url:
        with pytest.raises(StreamerError, match="Set oauth_ca_file"):
            request_token(settings(issuer, oauth_token_url=url))
        assert request_token(settings(issuer, oauth_token_url=url, oauth_ca_file=ca))[1] == 3600


def test_a_token_is_renewed_at_half_its_life_and_kept_through_an_outage(
    issuer, monkeypatch, caplog
):
    clock, hang = SimpleNamespace(now=0, monotonic=lambda: clock.now), threading.Event()
    monkeypatch.setattr(cache, "time", clock)
    tokens = cache.TokenCache(lambda: request_token(settings(issuer)), {})
    first = tokens.require(90)
    clock.now = 1799
    assert tokens.token() == first and len(issuer.issued) == 1
    clock.now, issuer.fault = 1801, lambda: hang.wait() and None
    assert tokens.token() == first
    hang.set()
    eventually(lambda: "Cannot renew the token" in caplog.text)
    clock.now = 3601
    with pytest.raises(Unreachable, match="Cannot reach"):
        tokens.require(90)
    clock.now, issuer.fault = 3610, None
    assert [first, tokens.require(90)] == list(issuer.issued)


@pytest.mark.parametrize(
    ("servers", "region"),
    [
        ("b-1.shop.ab12.c2.kafka.eu-west-1.amazonaws.com:9098", "eu-west-1"),
        ("boot-ab12.c1.kafka-serverless.us-east-2.amazonaws.com:9098", "us-east-2"),
        ("127.0.0.1:9098", "eu-north-1"),
    ],
)
def test_an_iam_token_is_signed_for_the_region_of_the_cluster(aws_variables, servers, region):
    """Signing is only arithmetic. Nothing connects to these addresses."""
    token, _ = sign_token(KafkaSettings(bootstrap_servers=servers, **IAM))
    query = dict(parse_qsl(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query))
    key, _, *scope = query["X-Amz-Credential"].split("/")
    assert (key, scope) == ("DUMMYKEY", [region, "kafka-cluster", "aws4_request"])
    assert query["Action"] == "kafka-cluster:Connect" and query["X-Amz-Signature"]


def test_what_iam_lacks_is_named(aws_variables, monkeypatch):
    del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    with pytest.raises(SignInRefused, match="there are no AWS credentials"):
        sign_token(KafkaSettings(**IAM))
    del os.environ["AWS_REGION"]
    with pytest.raises(StreamerError, match="Set AWS_REGION"):
        sign_token(KafkaSettings(**IAM))
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(StreamerError, match=r"\[aws\]"):
        sign_token(KafkaSettings(**IAM))


OAUTH = IAM | {"sasl_mechanism": "OAUTHBEARER", "sasl_username": "a", "sasl_password": "hunter2"}
URL = {"oauth_token_url": "http://127.0.0.1:1/token"}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (OAUTH, "needs oauth_token_url"),
        (URL, "Set sasl_mechanism to OAUTHBEARER"),
        (URL | {"sasl_mechanism": "OAUTHBEARER"}, "security_protocol"),
        (OAUTH | {"oauth_token_url": "https://a:hunter2@127.0.0.1/"}, "Wrong setting oauth_token"),
        (OAUTH | URL | {"oauth_extensions": "cluster"}, "name=value"),
        (OAUTH | URL | {"oauth_ca_file": "ca.pem"}, "not https"),
        (IAM | {"security_protocol": "SASL_PLAINTEXT"}, "Set it to SASL_SSL"),
        (IAM | {"sasl_username": "a"}, "Remove sasl_username"),
    ],
)
def test_wrong_settings_are_refused(given, words):
    with pytest.raises(StreamerError, match=words) as caught:
        build(KafkaSettings, given)
    assert "hunter" not in str(caught.value)
