"""The gain shards and choose-max. A shard keeps the histograms of every n-th attribute and nothing else."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.jit.kernels import Array
from ...core.threads import Threads
from .kernels import histograms
from .kernels.histograms import COLUMN, GAIN, SECOND_GAIN, Counts

Message = dict[str, Any]


class OutOfStep(Exception):
    """The shard has missed a block. Send it `Learner.rebuild` instead."""


@dataclass(frozen=True)
class GainRequest:
    """A block's question for the shards. It looks into the learner's window, so it lasts until `decide`."""

    message: Message

    def whole(self) -> Message:
        """The message for a single shard in this process; nothing is copied."""
        return self.message

    def slice(self, shard: int, shards: int) -> Message:
        """The message for one of several shards, with only the rows and attributes that it needs."""
        places, spans = self._needed
        trees = []
        for tree in self.message["trees"]:
            columns = tree["columns"][tree["columns"] % shards == shard]
            leaves = tree["leaves"].take(places, axis=1)
            trees.append(tree | {"columns": columns, "attributes": columns // shards, "leaves": leaves})
        bins = self.message["bins"][:, shard::shards][places]
        return self.message | {"bins": bins, "labels": self.message["labels"][places], "spans": spans, "trees": trees}

    @functools.cached_property
    def _needed(self) -> tuple[Array, Array]:
        bounds = self.message["spans"]
        counted, forgotten, added = (np.arange(start, stop) & mask for start, stop, _, mask in bounds)
        recounted = np.zeros(len(counted), bool)
        for tree in self.message["trees"]:
            if tree["stale"].any():
                recounted |= tree["stale"][tree["leaves"][:, counted]].any(axis=0)
        places = (counted[recounted], forgotten, added)
        lengths = np.array([len(each) for each in places])
        spans = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum(), bounds[:, 2], [-1] * 3])
        return np.concatenate(places), spans


class GainShard:
    """Answers each block's request with the best two of its attributes for each node asked about."""

    def __init__(self, threads: int = 1) -> None:
        self.counts: list[Counts] = []  # [tree]
        self._threads = Threads(threads)
        self._reply: Message = {"block": None}

    def gains(self, request: Message) -> Message:
        """A request that comes twice gets the same reply; one that skips a block raises `OutOfStep`."""
        if request["complete"]:
            shapes = [(len(tree["stale"]), len(tree["columns"]), request["classes"]) for tree in request["trees"]]
            if shapes != [counts.histograms.shape[:3] for counts in self.counts]:
                self.counts.clear()  # Both sets at once would not fit the memory cap.
                self.counts += (Counts(*shape) for shape in shapes)
        elif request["block"] == self._reply["block"]:
            return self._reply
        elif request["block"] - 1 != self._reply["block"]:
            raise OutOfStep(f"block {request['block']} came after block {self._reply['block']}")
        rows = request["spans"][2, 1] - request["spans"][2, 0]
        answers = self._threads.map(functools.partial(self._answer, request), range(len(self.counts)), rows)
        self._reply = {"block": request["block"], "answers": answers}
        return self._reply

    def _answer(self, request: Message, number: int) -> Array:
        tree, counts = request["trees"][number], self.counts[number]
        answers = np.zeros((len(tree["queries"]), 4))
        if counts.histograms.size:
            histograms.count(
                *(counts, tree["attributes"], request["bins"], request["labels"]),
                *(tree["leaves"], tree["stale"], tree["parents"], request["spans"]),
            )
            histograms.answer(counts, tree["columns"], request["nominal"], tree["sums"], tree["queries"], answers)
        return answers


def choose_max(replies: Sequence[Message]) -> Message:
    """Join the shards' replies into the one that a single shard would give. Ties go to the lowest attribute."""
    if len({reply["block"] for reply in replies}) != 1:
        raise OutOfStep("the replies are to different blocks")
    by_tree = zip(*(reply["answers"] for reply in replies), strict=True)
    return {"block": replies[0]["block"], "answers": [functools.reduce(_better, answers) for answers in by_tree]}


def _better(a: Array, b: Array) -> Array:
    b_wins = (b[:, GAIN] > a[:, GAIN]) | ((b[:, GAIN] == a[:, GAIN]) & (b[:, COLUMN] < a[:, COLUMN]))
    best = np.where(b_wins[:, None], b, a)
    best[:, SECOND_GAIN] = np.maximum(best[:, SECOND_GAIN], np.minimum(a[:, GAIN], b[:, GAIN]))
    return best
