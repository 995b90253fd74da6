"""Accidents and restarts are mixed at random into each kind of job, which must end as an undisturbed control does.

DRIFTMILL_FAULTS=full runs more seeds.
"""

import asyncio
import gc
import json
import os
import random
import sys
from collections import defaultdict
from itertools import count, islice
from types import FunctionType, ModuleType
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from driftmill.models.serving.model import Model
from driftmill.topology.backends.memory import LocalTopology
from driftmill.topology.config import parse_config
from driftmill.topology.demo import streams
from driftmill.topology.runtime.agents import Agents
from driftmill.topology.runtime.context import Context
from driftmill.topology.runtime.progress import job_parts
from tests.topology.accidents import ACCIDENTS, Sent

SEEDS = range(10 if os.environ.get("DRIFTMILL_FAULTS") == "full" else 1)
ROWS = 15_000  # Accidents fall into the first third.
START_MS, GAP_MS = 1_700_000_000_000, 100


def payments(rng):
    for number in count():
        amount, hour, country = round(rng.expovariate(0.01), 2), rng.randrange(24), rng.choice("ABCDE")
        fraud = (amount > 150) != (country == "A")
        yield {
            "id": number,
            "amount": amount,
            "hour": hour,
            "country": country,
            "fraud": fraud != (rng.random() < 0.05),
        }


def from_demo(stream):
    return lambda rng: map(json.loads, stream(rng))


def outputs(topology, topic):
    return [json.loads(message.value) for message in topology.topics[topic].messages]


class Scenario:
    """The job `j` reads sound `records` from the topic `in`."""

    def send(self, topology, messages):
        """Produce (time, message) pairs."""
        values, keys, shifts = zip(*(message for _, message in messages), strict=True)
        topology.produce("in", values, keys, [time + shift for (time, _), shift in zip(messages, shifts, strict=True)])

    def size_of(self, value):
        return value.estimated_size() if isinstance(value, pl.DataFrame | pl.Series) else sys.getsizeof(value)

    def tidy(self, junk):
        """What upstream sends to take back its accident."""
        return []

    def pause(self, topology):
        """What a quiet minute after the last accident brings about."""


class Learning(Scenario):
    records = staticmethod(payments)
    jobs = (
        ("j", {"kind": "learn", "topic": "in", "label": "fraud", "model": {"ignore": ["id"]}}),
        ("c", {"kind": "classify", "topic": "questions", "model": "j"}),
    )

    def result(self, topology):
        """Classify meets every accident too, and then the questions whose answers count."""
        rng = random.Random(-1)
        junk = [message.value for accident in ACCIDENTS for message in accident(rng, payments(rng))]
        questions = [record | {"id": f"q{record['id']}"} for record in islice(payments(rng), 2000)]
        truth = {question["id"]: question.pop("fraud") for question in questions}
        topology.produce("questions", [*junk, *(json.dumps(question).encode() for question in questions)])
        topology.run()
        answers = {answer["id"]: answer for answer in outputs(topology, "c.predictions") if answer["id"] in truth}
        assert len(answers) == len(truth)
        assert all(
            type(answer["prediction"]) is bool and len(answer["probabilities"]) == 2 for answer in answers.values()
        )
        return sum(answer["prediction"] == truth[name] for name, answer in answers.items()) / len(truth)

    def compare(self, accuracy, control):
        assert accuracy >= control - 0.02 and control > 0.9


class LateLearning(Learning):
    jobs = (("j", Learning.jobs[0][1] | {"labels": {"topic": "labels", "wait_s": 60}}), Learning.jobs[1])

    def send(self, topology, messages):
        """Each label follows its event after 20 s, on a topic of its own."""
        super().send(topology, messages)
        for time, (value, _, shift) in messages:
            if value and value.startswith(b'{"id"') and value.endswith(b"}"):
                value = json.dumps({name: json.loads(value)[name] for name in ("id", "fraud")}).encode()
            topology.produce("labels", [value], timestamps_ms=[time + shift + 20_000])


class Mining(Scenario):
    records = staticmethod(from_demo(streams.baskets))
    windows = {"window_s": 100, "slide_s": 50, "min_support": 0.02, "min_confidence": 0.6}  # noqa: RUF012
    jobs = (("j", {"kind": "rules", "topic": "in"} | windows),)

    def result(self, topology):
        return topology.hashes["j", "rules"]

    def compare(self, rules, control):
        assert rules == control and control


class Deduplicating(Scenario):
    records = staticmethod(from_demo(streams.companies))
    jobs = (("j", {"kind": "dedupe", "topic": "in"}),)

    def size_of(self, value):
        """Its arrays double into zeroed memory, whose pages cost nothing until they are written."""
        owns_data = isinstance(value, np.ndarray) and value.base is None
        return len(value.tobytes().rstrip(b"\0")) if owns_data else super().size_of(value)

    def tidy(self, junk):
        ids = (
            json.loads(value)["id"] for value, *_ in junk if value and value.startswith(b'{"id"') and value[-1:] == b"}"
        )
        return [Sent(None, key.encode()) for key in ids]

    def result(self, topology):
        """The pairs of sound records that are one entity."""
        merged = {merge["merged_id"]: merge["entity_id"] for merge in outputs(topology, "j.merges")}
        entities = defaultdict(list)
        for key, entity in {row["key"]: row["entity_id"] for row in outputs(topology, "j.entities")}.items():
            while entity in merged:
                entity = merged[entity]
            entities[entity] += [key] * key.isdecimal()
        return {(a, b) for keys in entities.values() for a in keys for b in keys if a < b}

    def compare(self, pairs, control):
        assert len(pairs ^ control) <= 0.02 * len(control) and len(control) > 1000


class Anonymizing(Scenario):
    records = staticmethod(from_demo(streams.sequences))
    jobs = (("j", {"kind": "anonymize", "topic": "in", "k": 3, "buffer": 30, "max_delay_s": 1e6}),)

    def pause(self, topology):
        """A sequence that is like no other is a person all the same, who waits for partners until the delay is up."""
        topology.run()
        config, topology.config = topology.config, parse_config({"jobs": {"j": self.jobs[0][1] | {"max_delay_s": 0}}})
        topology.run()
        topology.config = config

    def result(self, topology):
        """How many bases of the last groups are blurred."""
        groups = outputs(topology, "j.groups")[-ROWS // 6 :]
        assert all(group["size"] >= 3 for group in groups)
        return np.mean([sum(base not in "ACGT" for base in group["sequence"]) for group in groups])

    def compare(self, loss, control):
        assert loss <= 1.1 * control


def held_bytes(job, redis, size_of):
    """All that the job's own objects hold, but for published models, which the wall clock paces."""
    seen, todo, total = {id(job), id(redis)}, [job], 0
    while todo:
        value = todo.pop()
        total += size_of(value)
        for part in [value.base] if isinstance(value, np.ndarray) else gc.get_referents(value):
            shared = isinstance(
                part, type | ModuleType | FunctionType | Context | Agents | Model | asyncio.AbstractEventLoop
            )
            if id(part) not in seen and not shared and not type(part).__module__.startswith(("numba", "faust", "mode")):
                seen.add(id(part))
                todo.append(part)
    return total


class Outcome(NamedTuple):
    result: object
    memory: int
    checkpoint: int
    state: tuple


def outcome(scenario, seed, disturbed):
    rng, topology = random.Random(seed), LocalTopology(dict(scenario.jobs), batch_messages=700)
    sound = islice(scenario.records(random.Random(seed)), ROWS)
    spare = scenario.records(random.Random(~seed - 1000))
    spare = (row | dict.fromkeys(row.keys() & {"id", "person"}, f"junk-{n}") for n, row in enumerate(spare))
    places = [0, *rng.sample(range(1, ROWS // 3), len(ACCIDENTS) - 1)]  # One comes before any sound row.
    restart, messages = rng.choice(places[1:]), []
    accidents = dict(zip(places, rng.sample(ACCIDENTS, len(ACCIDENTS)), strict=True)) if disturbed else {}
    for row, record in enumerate(sound):
        junk = accidents[row](rng, spare) if row in accidents else []
        sent = [*junk, *scenario.tidy(junk), Sent(json.dumps(record).encode())]
        messages += [(START_MS + row * GAP_MS, message) for message in sent]
        if row in (restart, ROWS // 3):
            scenario.send(topology, messages)
            topology.run() if row == restart else scenario.pause(topology)
            messages = []
    scenario.send(topology, messages)
    seen = []

    async def drive():
        await topology.drained()
        runner = topology.runners["j"]
        while runner.figures.get("lag") != 0:
            await asyncio.sleep(0.05)
        seen.extend([held_bytes(runner.instance, topology.hashes, scenario.size_of), runner.view()])

    asyncio.run(topology.serve(drive))
    memory, view = seen
    checkpoint = sum(map(len, job_parts(topology.hashes["j", "checkpoint"]).values()))
    return Outcome(scenario.result(topology), memory, checkpoint, (view["healthy"], view["problem"]))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [Learning, LateLearning, Mining, Deduplicating, Anonymizing])
def test_accidents_leave_no_lasting_harm(kind, seed):
    scenario = kind()
    control, disturbed = outcome(scenario, seed, False), outcome(scenario, seed, True)
    print(f"memory {disturbed.memory / control.memory:.3f}, checkpoint {disturbed.checkpoint / control.checkpoint:.3f}")
    assert disturbed.state == control.state == (True, None)
    scenario.compare(disturbed.result, control.result)
    assert disturbed.checkpoint <= 1.1 * control.checkpoint
    assert disturbed.memory <= 1.1 * control.memory
