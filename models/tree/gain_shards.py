"""The gain shards and choose-max. A shard keeps the histograms of every n-th attribute and nothing else."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from ...core.jit.kernels import Array
from .forest_threads import ForestThreads
from .kernels import histograms
from .kernels.histograms import COLUMN, GAIN, SECOND_GAIN, Counts


class OutOfStep(Exception):
    """The shard has missed a block. Send it `Learner.rebuild` instead."""


class _ShardMessage(msgspec.Struct, frozen=True):
    @classmethod
    def of(cls, unpacked: Any) -> Self:
        """From what `unpack` makes of a packed message."""
        return msgspec.convert(unpacked, cls)


class RowSpan(msgspec.Struct, frozen=True):
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start


class TreeQuestion(msgspec.Struct, frozen=True):
    columns: Array  # The tree's columns that this shard counts.
    attributes: Array  # Where each of them is in the message's bins.
    leaves: Array  # [layer, place]
    stale: Array  # [node]: its histogram must be counted anew
    parents: Array  # [node]: unless NOWHERE, a stale node's sibling has this node's other rows
    queries: Array  # The nodes whose gains are wanted.
    sums: Array  # (node, left child) for each inner node whose histogram that takes, children first


class GainQuestion(_ShardMessage, frozen=True):
    """What one shard is asked at the end of a block. Row r has the place `r & mask`."""

    block: int
    complete: bool  # It holds all that a shard which knows nothing needs.
    classes: int
    nominal: Array
    bins: Array  # [place, attribute]
    labels: Array
    mask: int
    counted: RowSpan  # The rows counted so far, which stale leaves count anew.
    forgotten: RowSpan
    added: RowSpan
    trees: list[TreeQuestion]


class GainReply(_ShardMessage, frozen=True):
    block: int
    answers: list[Array]  # For each tree, the best attribute of each queried node.


@dataclass(frozen=True)
class GainRequest:
    """A block's question for all shards. It looks into the learner's window, so it lasts until `decide`."""

    question: GainQuestion

    def whole(self) -> GainQuestion:
        """For a single shard in this process; nothing is copied."""
        return self.question

    def slice(self, shard: int, shards: int) -> GainQuestion:
        """For one of several shards, with only the rows and attributes that it needs."""
        whole, (places, (counted, forgotten, added)) = self.question, self._needed
        trees = []
        for tree in whole.trees:
            columns = tree.columns[tree.columns % shards == shard]
            leaves = tree.leaves.take(places, axis=1)
            trees.append(replace(tree, columns=columns, attributes=columns // shards, leaves=leaves))
        rows = {"bins": whole.bins[:, shard::shards][places], "labels": whole.labels[places], "mask": -1}
        return replace(whole, **rows, counted=counted, forgotten=forgotten, added=added, trees=trees)

    @functools.cached_property
    def _needed(self) -> tuple[Array, list[RowSpan]]:
        whole = self.question
        spans = (whole.counted, whole.forgotten, whole.added)
        counted, forgotten, added = (np.arange(span.start, span.stop) & whole.mask for span in spans)
        recounted = np.zeros(len(counted), bool)
        for tree in whole.trees:
            if tree.stale.any():
                recounted |= tree.stale[tree.leaves[:, counted]].any(axis=0)
        places = (counted[recounted], forgotten, added)
        stops = np.cumsum([len(each) for each in places]).tolist()
        return np.concatenate(places), list(map(RowSpan, [0, *stops], stops))


class GainShard:
    """Answers each block's question with the best two of its attributes for each node asked about."""

    def __init__(self, threads: int = 1) -> None:
        self.counts: list[Counts] = []  # [tree]
        self._threads = ForestThreads(threads)
        self._reply: GainReply | None = None

    def gains(self, question: GainQuestion) -> GainReply:
        """A question that comes twice gets the same reply; one that skips a block raises `OutOfStep`."""
        if question.complete:
            shapes = [(len(tree.stale), len(tree.columns), question.classes) for tree in question.trees]
            if shapes != [counts.histograms.shape[:3] for counts in self.counts]:
                self.counts.clear()  # Both sets at once would not fit the memory cap.
                self.counts += (Counts(*shape) for shape in shapes)
        elif self._reply and question.block == self._reply.block:
            return self._reply
        elif not self._reply or question.block != self._reply.block + 1:
            raise OutOfStep(f"block {question.block} came without the block before it")
        changes = ((question.counted, 1), (question.forgotten, -1), (question.added, 1))
        spans = np.array([(span.start, span.stop, change, question.mask) for span, change in changes])
        answer = functools.partial(self._answer, question, spans)
        answers = self._threads.map(answer, range(len(self.counts)), question.added.length)
        self._reply = GainReply(question.block, answers)
        return self._reply

    def _answer(self, question: GainQuestion, spans: Array, number: int) -> Array:
        tree, counts = question.trees[number], self.counts[number]
        answers = np.zeros((len(tree.queries), 4))
        if counts.histograms.size:
            histograms.count(
                counts, tree.attributes, question.bins, question.labels, tree.leaves, tree.stale, tree.parents, spans
            )
            histograms.answer(counts, tree.columns, question.nominal, tree.sums, tree.queries, answers)
        return answers


def choose_max(replies: Sequence[GainReply]) -> GainReply:
    """Join the shards' replies into the one that a single shard would give. Ties go to the lowest attribute."""
    if len({reply.block for reply in replies}) != 1:
        raise OutOfStep("the replies are to different blocks")
    by_tree = zip(*(reply.answers for reply in replies), strict=True)
    return GainReply(replies[0].block, [functools.reduce(_better, answers) for answers in by_tree])


def _better(a: Array, b: Array) -> Array:
    b_wins = (b[:, GAIN] > a[:, GAIN]) | ((b[:, GAIN] == a[:, GAIN]) & (b[:, COLUMN] < a[:, COLUMN]))
    best = np.where(b_wins[:, None], b, a)
    best[:, SECOND_GAIN] = np.maximum(best[:, SECOND_GAIN], np.minimum(a[:, GAIN], b[:, GAIN]))
    return best
