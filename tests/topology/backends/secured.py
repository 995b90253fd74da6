"""A Kafka with every kind of login, ACLs and strict limits, a Redis with TLS, and an OpenID Connect provider."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from confluent_kafka import admin
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as keys
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.cluster import Servers, free_port, wait_for

SECRET = "right-s3cret"


def _url_safe(data):
    return base64.urlsafe_b64encode(data if isinstance(data, bytes) else json.dumps(data).encode()).rstrip(b"=")


class Provider(ThreadingHTTPServer):
    """Grants a signed token to any client that knows SECRET."""

    def __init__(self):
        key = rsa.generate_private_key(65537, 2048)
        modulus = _url_safe(key.public_key().public_numbers().n.to_bytes(256)).decode()
        self.keys = {"keys": [{"kty": "RSA", "kid": "1", "alg": "RS256", "use": "sig", "n": modulus, "e": "AQAB"}]}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                form = self.rfile.read(int(self.headers["Content-Length"]))
                client, secret = base64.b64decode(self.headers["Authorization"].split()[1]).decode().split(":")
                claims = {"sub": client, "aud": "kafka", "iat": int(time.time()), "exp": int(time.time()) + 600}
                signed = _url_safe({"alg": "RS256", "kid": "1"}) + b"." + _url_safe(claims)
                token = signed + b"." + _url_safe(key.sign(signed, padding.PKCS1v15(), hashes.SHA256()))
                granted = secret == SECRET and b"grant_type=client_credentials" in form and b"scope=mill" in form
                body = json.dumps({"access_token": token.decode()} if granted else {"error": "invalid_client"})
                self.send_response(200 if granted else 401)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", len(body))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()


def _write_pem(certificate, path):
    key = keys.load_pem_private_key(certificate.private_key_pem.bytes(), None)  # Java reads PKCS #8 only.
    pkcs8 = key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.NoEncryption())
    path.write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
    return str(path)


class Secured(Servers):
    """`logins` has a `[kafka]` table for each kind of login, named after its user. The plain ports stay open."""

    def start(self):
        folder, authority, self.provider = self.folder, trustme.CA(), Provider()
        self.ca_file, self.other_ca_file = str(folder / "ca.pem"), str(folder / "other-ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        trustme.CA().cert_pem.write_to_path(self.other_ca_file)
        pem = _write_pem(authority.issue_cert("127.0.0.1"), folder / "server.pem")
        client_pem = _write_pem(authority.issue_cert("client.test", common_name="certified"), folder / "client.pem")
        (jwks := folder / "jwks.json").write_text(json.dumps(self.provider.keys))
        sasl_port, redis_port = free_port(), free_port()
        security = "org.apache.kafka.common.security"
        (folder / "kafka.extra").write_text(f"""
listeners=PLAINTEXT://{self.kafka},CONTROLLER://127.0.0.1:{self.kafka_port + 1},\\
    SASL_SSL://127.0.0.1:{sasl_port},SSL://127.0.0.1:{sasl_port + 1}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
ssl.keystore.type=PEM
ssl.keystore.location={pem}
ssl.truststore.type=PEM
ssl.truststore.location={self.ca_file}
listener.name.ssl.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:.*CN=([a-z]+).*/$1/,DEFAULT
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.plain.sasl.jaas.config={security}.plain.PlainLoginModule required user_plain="{SECRET}";
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={security}.scram.ScramLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config={security}.oauthbearer.OAuthBearerLoginModule required;
listener.name.sasl_ssl.oauthbearer.sasl.server.callback.handler.class=\\
    {security}.oauthbearer.OAuthBearerValidatorCallbackHandler
sasl.oauthbearer.jwks.endpoint.url={jwks.as_uri()}
sasl.oauthbearer.expected.audience=kafka
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
auto.create.topics.enable=false
group.min.session.timeout.ms=8000
""")
        (folder / "redis.extra").write_text(
            f"tls-port {redis_port}\ntls-cert-file {pem}\ntls-key-file {pem}\ntls-auth-clients no\nrequirepass {SECRET}"
        )
        self.up("redis")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("JDK_JAVA_OPTIONS", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={jwks.as_uri()}")
            self.up("kafka")
        self.admin = admin.AdminClient({"bootstrap.servers": self.kafka, "log_level": 0})
        scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
        upsertion = admin.UserScramCredentialUpsertion("scram", scram, SECRET.encode())
        self.admin.alter_user_scram_credentials([upsertion])["scram"].result()

        tls = {"tls": True, "ca_file": self.ca_file, "options": {"session.timeout.ms": 8000}}
        sasl = tls | {"bootstrap_servers": f"127.0.0.1:{sasl_port}"}
        oidc = {"token_url": f"http://127.0.0.1:{self.provider.server_port}/token", "scope": "mill"}
        self.logins = {
            "plain": sasl | {"username": "plain", "password": SECRET},
            "scram": sasl | {"sasl_mechanism": "SCRAM-SHA-512", "username": "scram", "password": SECRET},
            "oauth": sasl | oidc | {"sasl_mechanism": "OAUTHBEARER", "client_id": "oauth", "client_secret": SECRET},
            "certified": tls
            | {"bootstrap_servers": f"127.0.0.1:{sasl_port + 1}", "cert_file": client_pem, "key_file": client_pem},
        }
        self.redis_login = {"url": f"rediss://127.0.0.1:{redis_port}/0", "password": SECRET, "ca_file": self.ca_file}
        self.redis = self.redis.replace("//", f"//:{SECRET}@")

    def allow(self, user, topics, groups):
        """Grant operations on topics and groups by their exact names."""
        literal, allow = admin.ResourcePatternType.LITERAL, admin.AclPermissionType.ALLOW
        bindings = [
            admin.AclBinding(kind, name, literal, f"User:{user}", "*", operation, allow)
            for kind, rights in (("TOPIC", topics), ("GROUP", groups))
            for name, operations in rights.items()
            for operation in operations
        ]
        for reply in self.admin.create_acls(bindings).values():
            reply.result()
        theirs = admin.AclBindingFilter("ANY", None, "ANY", f"User:{user}", None, "ANY", "ANY")
        wait_for(lambda: set(bindings) <= set(self.admin.describe_acls(theirs).result()), what="the ACLs")

    def close(self):
        if hasattr(self, "provider"):
            self.provider.shutdown()
            self.provider.server_close()
        super().close()
