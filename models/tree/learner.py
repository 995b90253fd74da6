"""S-CVFDT (Lu, Zhang, Tan and Ji 2016), as one tree or a forest.

Rows are learned in blocks whose ends depend on the rows alone. The stages of a block are separate methods, so
that agents can call them in turn:

    advance -> end_block -> GainShard.gains -> choose_max -> decide
"""

import bisect
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, Self

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import replace

from ...core.errors import DriftmillError
from ...core.jit.kernels import Array
from ...core.jit.simd import WIDTH
from ...core.packing import pack, unpack
from ..drift.events import Drift, DriftLog
from ..evaluation.metrics import summarise
from ..features.cells import Label, label_of
from ..features.encoder import Encoder
from ..features.pipeline import Pipeline, Rejected
from ..serving.model import Model
from ..serving.predict import direct_run
from ..settings import LearnerSettings
from . import window as policy
from .checkpoint import SavedWindow
from .encoded_rows import EncodedRows
from .forest_threads import ForestThreads
from .gain_shards import GainQuestion, GainReply, GainRequest, GainShard, OutOfStep, RowSpan, TreeQuestion
from .kernels import forget, growth
from .kernels.arrays import NOWHERE, Batch, State, Tree, Window
from .kernels.predict_learn import JOIN, LEARN, PREDICT, SHARED, TREE
from .kernels.scaling import SAMPLE, rescale
from .memory_plan import MemoryLayout, plan_layout, refusal
from .snapshot import describe
from .state import Engine

_EMPTY = MemoryLayout(columns=1, classes=2, slots=0, ring=1, nodes=2, tick=1)
_SHAPING_SETTINGS = ("trees", "method", "leaves", "splits", "max_window", "memory_mb", "seed")
_NEW_COLUMN_ROWS = 256  # A new column gets its bins after at most so many rows.


class Detector(Protocol):
    """A drift detector in River's style, fed 1 for each error and 0 for each hit."""

    @property
    def drift_detected(self) -> bool: ...

    def update(self, x: Any, /) -> Any: ...


@dataclass
class _Progress:
    first_columns: int = 0
    block: int = 0
    block_start: int = 0
    refit_at: int = 0


class Learner:
    """Learns encoded rows. The same rows in the same order give the same model, however they are batched."""

    def __init__(self, settings: LearnerSettings | None = None, detector: Detector | None = None) -> None:
        """A `detector` takes the place of the parallel windows. It is no part of a checkpoint."""
        self.settings = settings or LearnerSettings()
        self._limit = functools.partial(refusal, self.settings.memory_mb, self.settings.blends, self.settings.trees)
        self.pipeline = Pipeline(self.settings, self._limit)
        self.encoder = Encoder((), (), self.pipeline.encoder.task)
        """That of the last row learned; the pipeline may have read further."""
        self.shard = GainShard(self.settings.threads)
        self._detector = detector if self.settings.method == "scvfdt" else None
        self._progress, self._drifts = _Progress(), DriftLog()
        self._threads = ForestThreads(self.settings.threads)
        self._saved_window = SavedWindow()
        self._question: GainQuestion | None = None
        self._replaced_tree: int | None = None
        self._recount = True

    @functools.cached_property
    def engine(self) -> Engine:
        """The first row lays one out. This empty one only serves questions that come before it."""
        return self._lay_out(_EMPTY)

    @functools.cached_property
    def _state(self) -> State:
        return self.engine.state

    @functools.cached_property
    def _window(self) -> Window:
        return self.engine.state.window

    @property
    def rows(self) -> int:
        """How many rows have been learned."""
        return self._window.rows

    @property
    def window(self) -> int:
        """How many rows the training window holds."""
        return self._window.rows - self._window.first

    @property
    def classes(self) -> list[Label]:
        return [label_of(text) for text in self.encoder.classes]

    @property
    def block_ended(self) -> bool:
        return self._window.rows == self._state.block_end

    @property
    def runs_in_one_call(self) -> bool:
        """Whether one kernel call takes a row through every stage."""
        return self.settings.trees == 1 and self._detector is None

    def encode(
        self, frame: pl.DataFrame, labels: pl.Series, weights: Any = None, strict: bool = False
    ) -> tuple[EncodedRows, Rejected]:
        """As `Pipeline.learn`. Learn the rows in the order encoded."""
        parts, rejected = self.pipeline.learn(frame, labels, weights, strict)
        return EncodedRows(parts), rejected

    def predict_then_learn(self, rows: EncodedRows) -> Array:
        """Each row's prediction, made before the row was learned."""
        start, stop = 0, len(rows)
        while start < stop:
            start = self.advance(rows, start)
            if self.block_ended:
                self.finish_block()
        return rows.predictions

    def finish_block(self) -> None:
        """The stages after `advance`, with the learner's own shard."""
        self.decide(self.shard.gains(self.end_block().whole()))

    def advance(self, rows: EncodedRows, start: int) -> int:
        """Predict and learn rows until they or the block end, and return the first row not taken."""
        while start < len(rows) and not (self.encoder.classes and self.block_ended):
            number = bisect.bisect_right(rows.starts, start) - 1
            batch, first, stop = rows.batches[number], *rows.starts[number : number + 2]
            self.follow(rows.parts[number].encoder)
            if self.runs_in_one_call:
                trees, stages = self.engine.trees, PREDICT | LEARN
                start = first + direct_run()(self._state, trees[0], batch, start - first, stop - first, stages)
            else:
                start = first + self._advance_tick(batch, start - first, stop - first)
            if start == stop:
                rows.finish(number)
        return start

    def follow(self, encoder: Encoder) -> None:
        """Take the next rows as this encoder reads them, keeping what was learned of the features and classes."""
        if encoder is self.encoder:
            return
        progress, old, self.encoder = self._progress, self.encoder, encoder
        features, classes = encoder.places(old)
        progress.first_columns = min(progress.first_columns or len(features), len(features))
        layout = plan_layout(self.settings, len(features), len(classes), progress.first_columns, any(encoder.nominal))
        if not old.classes:
            self._lay_out(layout)
            return
        if encoder.outputs.banding != old.outputs.banding:
            self._drifts.last_alarm = self.rows  # The alarm that follows is of our own making.
        if (features < 0).any():
            progress.refit_at = min(progress.refit_at, self.rows + _NEW_COLUMN_ROWS)
        self._recount |= len(old.classes) < len(classes) <= WIDTH
        spans = ((features, len(old.sources)), (classes, len(old.classes)))
        only_added = all(np.array_equal(places[:count], np.arange(count)) for places, count in spans)
        if not only_added:
            self._saved_window.start_over()
        if only_added and layout == self.engine.layout:
            self.engine.activate(encoder.nominal, len(classes))
        else:
            engine, self.shard.counts = self.engine, []  # Two sets of arrays at once must fit the memory cap.
            engine.move_to(self._lay_out(layout), features, classes)

    def end_block(self) -> GainRequest:
        """Act on the drift windows, forget old rows, and ask for the gains of the nodes that are due."""
        progress, window = self._progress, self._window
        forgotten, counted, rows = window.first, progress.block_start, window.rows
        size = min(rows - forgotten, self._longest_window)
        if self._state.alarm:
            size = self._meet_alarm(size)
        self._watch_data(max(counted, forgotten))
        first = window.first = rows - size
        if rows >= progress.refit_at:
            self._recount |= policy.refit_bins(window)
            progress.refit_at = rows + 3 * size
        self._question = GainQuestion(
            block=progress.block,
            complete=False,
            classes=self._counted_classes,
            nominal=window.nominal,
            bins=window.bins,
            labels=window.labels,
            mask=window.mask,
            counted=RowSpan(forgotten, counted),
            forgotten=RowSpan(forgotten, first),
            added=RowSpan(counted, rows),
            trees=[self._review(tree, forgotten) for tree in self.engine.trees],
        )
        return self._complete_request() if self._recount else GainRequest(self._question)

    def rebuild(self, shard: int, shards: int) -> GainQuestion:
        """This block's request for a shard that is new or out of step. Valid from `end_block` until `decide`."""
        return self._complete_request().slice(shard, shards)

    def decide(self, choice: GainReply) -> None:
        """Split, start and end trials, and prune, by the best gains of all shards."""
        engine, progress, window = self.engine, self._progress, self._window
        if choice.block != progress.block or not self._question:
            raise OutOfStep(f"the gains are for block {choice.block}, not {progress.block}")
        settled = window.rows - window.first == self._longest_window

        def grow(work: tuple[Tree, growth.Growth, Array]) -> None:
            tree, rule, answers = work
            rule.settled = settled
            growth.decide(tree, window, rule, answers, tree.number == self._replaced_tree)

        works = list(zip(engine.trees, engine.growths, choice.answers, strict=True))
        self._threads.map(grow, works, window.rows - progress.block_start)
        progress.block, progress.block_start = progress.block + 1, window.rows
        self._state.block_end, self._state.alarm = window.rows + policy.block_length(window), 0
        self._question, self._recount, self._replaced_tree = None, False, None

    def drain_drifts(self) -> list[Drift]:
        """The drifts found since the last call."""
        events, self._drifts.events = self._drifts.events, []
        return events

    def scores(self) -> dict[str, Any]:
        """Test-then-train figures over all rows learned."""
        return summarise(self._state.scoreboard, self.classes) | {"rows": self.rows}

    def snapshot(self) -> Model:
        return Model(describe(self.engine, self.encoder, self.pipeline.category_names))

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the checkpoint that changed since the last call; None deletes a part.

        Call it when every encoded row has been learned and no block awaits `decide`.
        """
        return self._saved_window.changes(self._window) | self.pipeline.changes() | {"learner": self._pack()}

    def parts(self) -> dict[str, bytes]:
        """A whole checkpoint. It has no effect on `changes`."""
        rows = {name: part for name, part in SavedWindow().changes(self._window).items() if part}
        return rows | self.pipeline.parts() | {"learner": self._pack()}

    @classmethod
    def restore(cls, settings: LearnerSettings, parts: Mapping[str, bytes], detector: Detector | None = None) -> Self:
        """A learner that goes on exactly as the one that gave these parts would."""
        learner = cls(settings, detector)
        try:
            learner._restore(parts)
        except DriftmillError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise DriftmillError(f"the learner's checkpoint is incomplete or corrupt ({error!r})") from error
        return learner

    def _restore(self, parts: Mapping[str, bytes]) -> None:
        saved = unpack(parts["learner"], "the learner's checkpoint")
        for name, value in saved["settings"].items():
            if getattr(self.settings, name) != value:
                raise DriftmillError(f"the checkpoint was made with {name} = {value!r}; set that, or reset the job")
        support = saved["engine"]["state"]["scoreboard"]["support"]
        self.pipeline = Pipeline.restore(self.settings, self._limit, parts, support)
        self.encoder = self.pipeline.encoder if saved["engine"]["state"]["window"]["rows"] else self.encoder
        self._progress, self._drifts = msgspec.convert(saved["progress"], _Progress), DriftLog(**saved["drifts"])
        self._lay_out(MemoryLayout(*saved["layout"]))
        self.engine.load(saved["engine"], self._saved_window.restore(parts))

    def _pack(self) -> bytes:
        settings = {name: getattr(self.settings, name) for name in _SHAPING_SETTINGS}
        engine = {"layout": self.engine.layout, "engine": self.engine.save(self.engine.layout.nodes)}
        return pack({"settings": settings, "progress": self._progress, "drifts": self._drifts} | engine)

    @property
    def _sources(self) -> list[str]:
        return [feature.column for feature in self.encoder.features]

    @property
    def _counted_classes(self) -> int:
        """Among many classes, the histograms have room for the next few, which spares counting the window again."""
        return classes if (classes := len(self.encoder.classes)) <= WIDTH else self.engine.layout.classes

    def _lay_out(self, layout: MemoryLayout) -> Engine:
        self.engine = Engine(self.settings, layout)
        self.engine.activate(self.encoder.nominal, len(self.encoder.classes))
        self._state, self._window = self.engine.state, self.engine.state.window
        self._state.watching = self.settings.method == "scvfdt" and self._detector is None
        self._state.block_end = policy.block_length(self._window)
        self._longest_window = policy.longest(self._window, self.settings.max_window)
        self._sampled, self._jumps = np.empty(SAMPLE, np.uint32), np.empty(layout.columns)
        self._recount = True
        return self.engine

    def _advance_tick(self, rows: Batch, start: int, stop: int) -> int:
        state, trees, learned, run = self._state, self.engine.trees, self.rows, direct_run()
        tick_end = (learned | state.tick - 1) + 1
        stop = min(stop, start + min(state.block_end, tick_end) - learned)
        run(state, trees[0], rows, start, stop, SHARED | LEARN)
        self._threads.map(lambda tree: run(state, tree, rows, start, stop, TREE | LEARN), trees, stop - start)
        run(state, trees[0], rows, start, stop, JOIN | LEARN)
        if self._detector is not None:
            for row, wrong in enumerate((rows.predictions[start:stop] != rows.labels[start:stop]).tolist(), learned):
                self._detector.update(int(wrong))
                if self._detector.drift_detected:
                    state.alarm, state.onset, state.block_end = row + 1, row, min(state.block_end, tick_end)
        return stop

    def _meet_alarm(self, size: int) -> int:
        """Report the drift, choose a tree to replace, and return the window's new size."""
        state, progress = self._state, self._progress
        size = policy.shrunk(size, self.rows - state.onset)
        is_new = self._drifts.add_alarm(
            self._window, state.alarm, state.onset, size, self._sources, len(self.encoder.classes)
        )
        if is_new:
            progress.refit_at = 0
            self._replaced_tree = self.engine.least_trusted_tree() if self.settings.trees > 1 else None
        progress.refit_at = min(progress.refit_at, self.rows + size)
        return size

    def _watch_data(self, start: int) -> None:
        """Columns that jump get new bins. The window stays, since its rows may well be as true as before."""
        if rescale(self._state.experts, self._window, start, self._sampled, self._jumps):
            self._progress.refit_at = 0
            timed = np.array([column.kind == "time" for column in self.encoder.columns], bool)[self.encoder.sources]
            self._jumps[: len(timed)][timed] = 0  # That a new month has begun is no news.
            if self._state.watching and self._jumps.any():
                self._drifts.add_jump(self._window, start, self._jumps, self._sources)

    def _review(self, tree: Tree, forgotten: int) -> TreeQuestion:
        rule = self.engine.growths[tree.number]
        grace = 40 + 5 * len(self.encoder.classes) if rule.eager else 200  # The fewest new rows worth a look.
        asked, summed = forget.plan(tree, self._window, forgotten, self._state.alarm > 0, grace, rule.recheck > 0)
        leaves, queries, sums = tree.leaves[: tree.layers], tree.queries[:asked], tree.sums[:summed]
        return TreeQuestion(tree.columns, tree.columns, leaves, tree.stale, tree.parents, queries, sums)

    def _complete_request(self) -> GainRequest:
        """The request for a shard that knows nothing: every leaf is counted from the window."""
        assert self._question
        question, first = self._question, self._window.first
        spans = {
            name: RowSpan(max(span.start, first), max(span.stop, first))
            for name in ("counted", "forgotten", "added")
            for span in [getattr(question, name)]
        }
        orphans = np.full(self.engine.layout.nodes, NOWHERE, np.uint16)
        trees = [
            replace(asked, stale=tree.nodes["used"] & (tree.nodes["left"] == 0), parents=orphans)
            for asked, tree in zip(question.trees, self.engine.trees, strict=True)
        ]
        return GainRequest(replace(question, complete=True, trees=trees, **spans))
