"""Every client, under SASL and TLS for Kafka and a password and TLS for Redis."""

import trustme
from cryptography.hazmat.primitives import serialization as keys

from tests.cluster import free_port
from tests.topology.runtime.test_runner import Tallying

SECRETS = {"KAFKA_PASSWORD": "kafka-s3cret", "REDIS_PASSWORD": "redis-s3cret"}


def test_an_owner_a_shard_and_the_commands_log_in(cluster, servers, cli, monkeypatch, tmp_path):
    authority, ca_file, pem = trustme.CA(), str(tmp_path / "ca.pem"), tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca_file)
    certificate = authority.issue_cert("127.0.0.1")
    key = keys.load_pem_private_key(certificate.private_key_pem.bytes(), None)  # Java reads PKCS #8 only.
    pkcs8 = key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.NoEncryption())
    pem.write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
    kafka_port, redis_port = free_port(), free_port()
    # The plain listeners stay, for the test's own checks.
    (servers.folder / "kafka.extra").write_text(f"""
listeners=PLAINTEXT://{servers.kafka},CONTROLLER://127.0.0.1:{servers.kafka_port + 1},SASL_SSL://127.0.0.1:{kafka_port}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
ssl.keystore.type=PEM
ssl.keystore.location={pem}
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \\
    user_mill="{SECRETS["KAFKA_PASSWORD"]}";
""")
    (servers.folder / "redis.extra").write_text(f"""
tls-port {redis_port}
tls-cert-file {pem}
tls-key-file {pem}
tls-auth-clients no
requirepass {SECRETS["REDIS_PASSWORD"]}
""")
    servers.up("redis")
    servers.up("kafka")
    cluster.kafka, cluster.redis_url = servers.kafka, servers.redis.replace("//", f"//:{SECRETS['REDIS_PASSWORD']}@")
    for name, secret in SECRETS.items():
        monkeypatch.setenv(name, secret)
    run = Tallying(cluster)
    login = {"tls": True, "ca_file": ca_file, "username": "mill", "password": "${KAFKA_PASSWORD}"}
    cluster.configure(
        {run.job: {"kind": "tally", "topic": run.topic, "shards": 1}},
        kafka={"bootstrap_servers": f"127.0.0.1:{kafka_port}"} | login,
        redis={"url": f"rediss://127.0.0.1:{redis_port}/0", "password": "${REDIS_PASSWORD}", "ca_file": ca_file},
    )
    workers = [run.start(), run.start("--role", "shard")]
    (tmp_path / "rows.csv").write_text("n,other\n0,a\n1,b\n2,c\n")
    run.sent = cli("feed", tmp_path / "rows.csv", "--topic", run.topic, "--config", cluster.path)["rows"]
    run.check()
    assert cli("status", cluster.path)["jobs"][run.job]["rows"] == 3
    for worker in workers:
        worker.stop()

    for name, cause in (("KAFKA_PASSWORD", "cannot log in to Kafka"), ("REDIS_PASSWORD", "Redis refused the login")):
        with monkeypatch.context() as wrong:
            wrong.setenv(name, "wrong-s3cret")
            worker = run.start()
        assert worker.wait() == 1
        assert cause in worker.log.splitlines()[-1]
    assert not any("s3cret" in worker.log for worker in cluster.workers)
