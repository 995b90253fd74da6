"""Bearer tokens for Kafka: from an OpenID Connect provider, or signed for AWS MSK."""

import base64
import http.client
import json
import ssl
import urllib.error
import urllib.parse
import urllib.request

from ....core.errors import DriftmillError
from ...config import KafkaConfig


def oidc_token(config: KafkaConfig) -> str:
    """A token by the client credentials grant, asked for as librdkafka asks for its own."""
    form = {"grant_type": "client_credentials"} | ({"scope": config.scope} if config.scope else {})
    request = urllib.request.Request(config.token_url or "", urllib.parse.urlencode(form).encode())
    login = base64.b64encode(f"{config.client_id}:{config.client_secret}".encode()).decode()
    request.add_unredirected_header("Authorization", f"Basic {login}")
    trust = ssl.create_default_context(cafile=config.passed_through.get("https.ca.location"))
    try:
        with urllib.request.urlopen(request, timeout=3, context=trust) as reply:
            return str(json.load(reply)["access_token"])
    except urllib.error.HTTPError as error:
        failure = ConnectionError if error.code >= 500 or error.code == 429 else DriftmillError
        raise failure(f"cannot log in to Kafka: kafka.token_url answers {error.code} {error.reason}") from None
    except (OSError, http.client.HTTPException) as error:
        raise ConnectionError(f"kafka.token_url does not answer ({error})") from None
    except (ValueError, KeyError, TypeError):
        raise DriftmillError("cannot log in to Kafka: kafka.token_url answers with no access_token") from None


def msk_token(config: KafkaConfig) -> tuple[str, float]:
    """A token signed with AWS's usual chain of credentials, and when it expires, in seconds since 1970."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # type: ignore[import-untyped]
    except ImportError:
        raise DriftmillError("AWS_MSK_IAM needs an extra: pip install 'driftmill[msk]'") from None
    try:
        token, expires_ms = MSKAuthTokenProvider.generate_auth_token(config.aws_region)
    except Exception as error:  # Finding no credentials is an AttributeError.
        raise DriftmillError(
            f"cannot log in to Kafka: found no usable AWS credentials ({type(error).__name__})"
        ) from None
    return token, expires_ms / 1000
