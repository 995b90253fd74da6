"""Topics in Avro, Protobuf and JSON Schema, as Confluent's serializers write them, on real Kafka."""

from driftmill.models.streams import drifting_stream
from tests.batch.dedup.test_live import ANN, IVAN
from tests.formats.messages.serializers import avro, flat_writer, record
from tests.formats.messages.stand_in import StandInRegistry
from tests.topology.jobs.learn.test_local import saved_model

KINDS = ["avro", "protobuf", "json schema"]


def test_every_format_gives_the_model_of_json_through_a_schema_change_and_an_outage(cluster):
    stream = drifting_stream(3000, attributes=4)
    old, new = stream[:1500].drop("x3").to_dicts(), stream[1500:].to_dicts()
    names = {kind: cluster.name(kind.replace(" ", "-")) for kind in [*KINDS, "json"]}
    with StandInRegistry() as registry:
        jobs = {name: {"kind": "learn", "topic": name, "label": "label"} for name in names.values()}
        cluster.configure(jobs, schema_registry={"url": registry.url})
        later = {}
        for kind, name in names.items():
            first, later[name] = (
                rows if kind == "json" else list(map(flat_writer(kind, registry, rows[0]), rows)) for rows in (old, new)
            )
            cluster.produce(name, [*first, b"{" if kind == "json" else first[0][:-2]])
        cluster.start()
        for name in names.values():
            cluster.wait_rows(name, 1501)

        registry.down, asked = True, len(registry.requests)
        for name, values in later.items():
            cluster.produce(name, values)
        cluster.wait(lambda: len(registry.requests) > asked + 2 * len(KINDS), "retries")
        assert [cluster.status(names[kind])["rows_in"] for kind in KINDS] == [1501] * 3
        registry.down = False

        statuses = [cluster.wait_rows(name, 3001) for name in names.values()]
    assert [(status["rows"], status["dead_letters"]) for status in statuses] == [(3000, 1)] * 4
    assert len({saved_model(cluster.saved_parts(name)) for name in names.values()}) == 1
    for kind in KINDS:
        (letter,) = cluster.read(f"{names[kind]}.dead-letters", 1)
        assert letter["offset"] == 1500 and kind.split()[0] in letter["reason"].lower()


def test_a_debezium_topic_adds_and_deletes_records(cluster):
    job, topic = cluster.name("people"), cluster.name("changes")
    with StandInRegistry() as registry:
        jobs = {job: {"kind": "dedupe", "topic": topic, "record": "after"}}
        cluster.configure(jobs, schema_registry={"url": registry.url})
        row = record("Value", id="int", **{name: ["null", "string"] for name in ANN | IVAN})
        write = avro(registry, record("Envelope", before=["null", row], after=["null", "Value"], op="string"))
        key = avro(registry, record("Key", id="int"))
        people = [dict.fromkeys(ANN | IVAN) | person | {"id": at} for at, person in enumerate([ANN, ANN, IVAN])]
        values = [write({"before": None, "after": person, "op": "c"}) for person in people]
        values += [write({"before": people[1], "after": None, "op": "d"}), None]
        cluster.produce(topic, values, keys=[key({"id": at}) for at in (0, 1, 2, 1, 2)])
        cluster.start()
        status = cluster.wait_rows(job, 5)
    answers = [(answer["key"], answer["entity_id"]) for answer in cluster.read(f"{job}.entities", 5)]
    assert answers == [("0", 1), ("1", 1), ("2", 2), ("1", None), ("2", None)]
    assert (status["stored"], status["dead_letters"]) == (1, 0)
