"""The classify job, on topics and over HTTP, with no servers."""

import asyncio
import copy
import json

import aiohttp
import polars as pl
import pytest

from driftmill.models.streams import drifting_stream
from driftmill.topology.config import WebConfig
from tests.topology.jobs.learn.test_local import CLASSIFY, learning, lines, published, sent

STREAM = drifting_stream(6000)
EVENTS = STREAM.tail(3000).drop("label").with_row_index("id")


@pytest.fixture(scope="module")
def trained():
    topology = learning()
    topology.produce("events", lines(STREAM.head(3000)))
    topology.run()
    return topology.hashes


def serving(trained, classify=CLASSIFY):
    topology = learning(classify=classify)
    topology.hashes = copy.deepcopy(trained)
    topology.topics["events"].start = 3000
    return topology


def test_predictions_carry_an_id_probabilities_and_the_version(trained):
    topology, whole = serving(trained), EVENTS.row(0, named=True) | {"id": "a"}
    questions = [json.dumps(whole).encode(), b'{"x0": 0.9}', b'{"other": 1}', b'{"x1": 0.1}', b'{"x1": 0.1}', b"{}"]
    topology.produce("questions", questions, [b"k1", b"k2", b"k3", None, bytes(600_000), None])
    topology.run()
    model, figures = published(topology)
    answers = sent(topology, "c.predictions")
    assert [answer["id"] for answer in answers] == ["a", "k2", "questions:0:3:0"]
    assert [message.key() for message in topology.topics["c.predictions"].messages] == [b"k1", b"k2", None]
    for answer, event in zip(answers, [whole, {"x0": 0.9}, {"x1": 0.1}], strict=True):
        assert (answer["prediction"], answer["model_version"]) == (model.predict_one(event), figures["version"])
        assert answer["probabilities"] == pytest.approx(model.predict_proba_one(event), abs=1e-6)
        assert answer.get("missing", []) == [name for name in model.columns if name not in event]
    letters = sent(topology, "c.dead-letters")
    assert [letter["offset"] for letter in letters] == [2, 4, 5] and "none of the columns" in letters[2]["reason"]


def test_a_model_that_does_not_exist_is_a_problem(caplog):
    figures = learning(classify=CLASSIFY | {"model": "typo"}).run()["c"]
    assert figures["healthy"] and "no learn job 'typo'" in caplog.text


@pytest.mark.parametrize("change", [lambda t: t.rename({"x3": "z"}), lambda t: t.with_columns(pl.col("x3") * 100)])
def test_a_renamed_or_rescaled_column_is_named(trained, change, caplog):
    topology = serving(trained)
    topology.produce("questions", lines(EVENTS.head(2000)))
    assert not topology.run()["c"]["input_drift"]
    topology.produce("questions", lines(change(EVENTS.tail(1000))))
    figures = topology.run()["c"]
    assert "x3" in figures["input_drift"] and "x3" in caplog.text
    assert ["x3"] in [drift["attributes"] for drift in sent(topology, "m.drifts") if drift["kind"] == "input"]


def over_http(topology, talk):
    async def drive():
        await topology.drained()
        async with aiohttp.ClientSession(topology.url) as session:

            async def call(path, body=None, token="secret"):
                headers = {"Authorization": f"Bearer {token}"} if token else {}
                data = body if isinstance(body, bytes | None) else json.dumps(body)
                async with session.request(
                    "GET" if body is None else "POST", path, data=data, headers=headers
                ) as reply:
                    return reply.status, await (reply.json() if "json" in reply.content_type else reply.text())

            await talk(call)

    asyncio.run(topology.serve(drive, WebConfig(port=0, token="secret")))


@pytest.mark.parametrize("contributions", [False, True])
def test_http_gives_the_answers_that_kafka_gives(trained, contributions):
    topology = serving(trained, CLASSIFY | {"contributions": contributions})
    events = [*EVENTS.head(50).to_dicts(), {"id": 50, "x0": "0.5", "x1": "text"}]
    topology.produce("questions", [json.dumps(event).encode() for event in events])

    async def talk(call):
        expected = sent(topology, "c.predictions")
        answers = [(await call("/predict/m", event))[1] for event in events]
        status, together = await call("/predict/c", [*events, {}])
        assert status == 200 and "none of the columns" in together.pop()["error"]
        for answer, twin in zip(answers + together, 2 * expected, strict=True):
            assert answer.keys() == twin.keys() - {"origin"} and ("contributions" in answer) == contributions
            for name, value in answer.items():
                assert value == (pytest.approx(twin[name], abs=2e-6) if isinstance(value, dict) else twin[name])

    over_http(topology, talk)


@pytest.mark.filterwarnings("ignore:Sending a large body")
def test_bad_requests_are_refused_with_the_cause_and_only_probes_need_no_token(trained):
    async def talk(call):
        event = EVENTS.row(0, named=True)
        assert "contributions" in (await call("/predict/m?contributions=true", event))[1]
        bodies = {b"{": 400, b"[1]": 400, b"[" * 100_000: 400, b"{}": 422, b"[]": 200, bytes(9 << 20): 413}
        assert [(await call("/predict/m", body))[0] for body in bodies] == list(bodies.values())
        assert [(await call(path, event))[0] for path in ("/predict/other", "/match/m")] == [404, 404]
        for token in (None, "wrong"):
            guarded = [await call(path, None, token) for path in ("/", "/state", "/metrics", "/static/dom.js")]
            assert {status for status, _ in [*guarded, await call("/predict/m", event, token)]} == {401}
            assert await call("/ready", None, token) == (200, {"ready": True})
            assert await call("/health", None, token) == (200, {"healthy": True})

    over_http(serving(trained, None), talk)


def test_a_worker_is_not_ready_until_it_has_a_model():
    async def talk(call):
        assert [(await call(*request))[0] for request in (["/ready"], ["/predict/c", {}], ["/health"])] == [
            503,
            503,
            200,
        ]

    over_http(learning(classify=CLASSIFY), talk)
