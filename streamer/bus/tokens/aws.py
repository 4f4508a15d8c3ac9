"""Signs a token for Amazon MSK's IAM access control, with AWS's own library."""

import os
import re

from streamer.bus.client.diagnosis import SignInRefused
from streamer.config.kafka import KafkaSettings
from streamer.errors import StreamerError

MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")
# A token says that it lasts 15 minutes, but it ends with the temporary credentials that signed it.
SECONDS = 240.0


def sign_token(settings: KafkaSettings) -> tuple[str, float]:
    """A token, and the seconds for which to use it."""
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise StreamerError(
            "AWS_MSK_IAM needs AWS's signer. Install it in streamer's folder: pip install '.[aws]'"
        ) from None
    # Otherwise each token is for a session with a new name, and a broker drops a connection whose
    # user changes when it signs in again.
    os.environ.setdefault("AWS_ROLE_SESSION_NAME", "streamer")
    region = _region(settings)
    try:
        token, _ = generate_auth_token(region)
    except AttributeError:  # This is how the signer fails when it finds no credentials.
        cause = "there are no AWS credentials"
    except ClientError as error:
        cause = f"AWS answered {error.response['Error'].get('Code')}"
    except (BotoCoreError, OSError, ValueError) as error:
        cause = type(error).__name__  # Its text may hold the output of a credentials process.
    else:
        return token, SECONDS
    raise SignInRefused(
        f"Cannot sign a token for Amazon MSK: {cause}. Check the role of this machine or pod, "
        "AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    )


def _region(settings: KafkaSettings) -> str:
    """The cluster's region, which may differ from the one that this process runs in."""
    if named := MSK_HOST.search(settings.bootstrap_servers):
        return named[1]
    if region := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return region
    raise StreamerError("bootstrap_servers does not name the cluster's region. Set AWS_REGION.")
