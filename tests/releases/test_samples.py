"""What each release stored opens, and goes on as it did under that release. Never write a sample again.

A folder is named after the release's commit. `NAME.model` is a model, and `NAME.json` has rows with the probabilities
that the release gave them. `NAME.checkpoint` holds a job's settings, all that Redis had of it, and the messages that
came next; `NAME.json` has the figures and outputs that the release gave for those.
"""

import gzip
import json
from pathlib import Path

import msgspec
import polars as pl
import pytest

from driftmill.models import Model, read_model
from driftmill.topology.backends.memory import LocalTopology


def samples(pattern):
    paths = sorted(Path(__file__).parent.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=[f"{path.parent.name}/{path.stem}" for path in paths])


def expected_of(path):
    return json.loads(path.with_suffix(".json").read_text())


@samples("*.model")
def test_a_model_gives_the_same_probabilities(path):
    model, cases = read_model(path), expected_of(path)
    for case in cases:
        assert model.predict_proba_one(case["row"]) == pytest.approx(case["probabilities"], abs=1e-6)
    whole = [case for case in cases if case["row"].keys() == cases[0]["row"].keys()]
    answers = model.predict_proba_many(pl.DataFrame([case["row"] for case in whole])).to_dicts()
    assert answers == [pytest.approx(case["probabilities"], abs=1e-6) for case in whole]


@samples("*.checkpoint")
def test_a_job_goes_on_from_its_checkpoint(path):
    sample, expected = msgspec.msgpack.decode(gzip.decompress(path.read_bytes())), expected_of(path)
    topology = LocalTopology({"j": sample["job"]})
    for name, fields in sample["hashes"].items():
        topology.hashes["j", name] = dict(fields)
    for topic, offset in sample["offsets"].items():
        topology.topics[topic].start = offset
    topology.run()  # It is saved in today's form, and opened again.
    for topic, messages in sample["next"].items():
        values, times_ms = zip(*messages, strict=True)
        topology.produce(topic, values, timestamps_ms=times_ms)
        figures = topology.run()["j"]  # The release took one topic's messages after the other's.

    assert {name: figures[name] for name in expected["figures"]} == expected["figures"]
    for output, messages in expected["sent"].items():
        assert [json.loads(message.value) for message in topology.topics[f"j.{output}"].messages] == messages
    if "models" in sample["hashes"]:
        models = topology.hashes["j", "models"]
        assert int(models["latest"]) >= int(sample["hashes"]["models"]["latest"])
        assert sorted(Model.from_bytes(models[f"model:{int(models['latest'])}"]).classes) == ["high", "low", "mid"]
