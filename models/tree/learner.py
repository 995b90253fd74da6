"""S-CVFDT (Lu, Zhang, Tan and Ji 2016), as one tree or a forest.

Rows are learned in blocks whose ends depend on the rows alone. The stages of a block are separate methods, so
that agents can call them in turn:

    advance -> end_block -> GainShard.gains -> choose_max -> decide
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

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
from ..features.schema import Addition, Rejected, Schema
from ..serving.model import Model
from ..serving.predict import direct_run
from ..settings import LearnerSettings
from . import window as policy
from .checkpoint import SavedWindow
from .forest_threads import ForestThreads
from .gain_shards import GainQuestion, GainReply, GainRequest, GainShard, OutOfStep, RowSpan, TreeQuestion
from .kernels import forget, growth
from .kernels.arrays import NOWHERE, Batch, State, Tree, Window
from .kernels.predict_learn import JOIN, LEARN, PREDICT, SHARED, TREE
from .kernels.scaling import SAMPLE, rescale
from .memory_plan import Layout, plan_layout, refusal
from .snapshot import describe
from .state import Engine

_EMPTY = Layout(columns=1, classes=2, slots=0, ring=1, nodes=2, tick=1)
_SHAPING_SETTINGS = ("trees", "method", "leaves", "splits", "max_window", "memory_mb", "seed")
_NEW_COLUMN_ROWS = 256  # A new column gets its bins after at most so many rows.


class Detector(Protocol):
    """A drift detector in River's style, fed 1 for each error and 0 for each hit."""

    @property
    def drift_detected(self) -> bool: ...

    def update(self, x: Any, /) -> Any: ...


class Rows(Batch):
    """Encoded rows. `predictions` fills as they are learned: class indices, or -1 while no class is known."""

    def __init__(self, values: Array, labels: Array, additions: Sequence[Addition] = ()) -> None:
        self.values, self.labels, self.predictions = values, labels, np.full(len(labels), -1, np.int32)
        self.additions = list(reversed(additions))

    def __len__(self) -> int:
        return len(self.labels)


@dataclass
class _Progress:
    columns: int = 0  # As of the last row learned; the schema may have read further.
    classes: int = 0
    first_columns: int = 0
    block: int = 0
    block_start: int = 0
    refit_at: int = 0


class Learner:
    """Learns encoded rows. The same rows in the same order give the same model, however they are batched."""

    def __init__(self, settings: LearnerSettings | None = None, detector: Detector | None = None) -> None:
        """A `detector` takes the place of the parallel windows. It is no part of a checkpoint."""
        self.settings = settings or LearnerSettings()
        self.schema = Schema(lenient=list(self.settings.numeric))
        self.limit = functools.partial(refusal, self.settings.memory_mb, self.settings.trees)
        self.shard = GainShard(self.settings.threads)
        self._detector = detector if self.settings.method == "scvfdt" else None
        self._progress, self._drifts = _Progress(), DriftLog()
        self._threads = ForestThreads(self.settings.threads)
        self._saved_window, self._saved_schema = SavedWindow(), b""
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
        return [label_of(text) for text in self.schema.classes]

    @property
    def block_ended(self) -> bool:
        return self._window.rows == self._state.block_end

    @property
    def runs_in_one_call(self) -> bool:
        """Whether one kernel call takes a row through every stage."""
        return self.settings.trees == 1 and self._detector is None

    def encode(self, frame: pl.DataFrame, labels: pl.Series) -> tuple[Rows, Rejected]:
        """The usable rows, and the index of each other row with the reason. Learn them in the order encoded."""
        if frame.width and len(frame) != len(labels):
            raise DriftmillError(f"there are {len(frame):,} rows but {len(labels):,} labels")
        frame = frame if frame.width else pl.DataFrame(height=len(labels))
        values, classes, additions, rejected = self.schema.learn(frame, labels, self.settings, self.limit)
        return Rows(values, classes, additions), rejected

    def predict_then_learn(self, rows: Rows) -> Array:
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

    def advance(self, rows: Rows, start: int) -> int:
        """Predict and learn rows until they or the block end, and return the first row not taken."""
        additions, end = rows.additions, len(rows.labels)
        if additions and not self._progress.classes:
            self._make_room(additions.pop())
        while start < end and not self.block_ended:
            if additions and additions[-1].row == start:
                self._make_room(additions.pop())
            stop = additions[-1].row if additions else end
            if self.runs_in_one_call:
                start = direct_run()(self._state, self.engine.trees[0], rows, start, stop, PREDICT | LEARN)
            else:
                start = self._advance_tick(rows, start, stop)
        return start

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
        return summarise(self._state.scoreboard, self.classes[: self._progress.classes])

    def snapshot(self) -> Model:
        return Model(describe(self.engine, self.schema, self._progress.columns, self._progress.classes))

    def changes(self) -> dict[str, bytes | None]:
        """The parts of the checkpoint that changed since the last call; None deletes a part.

        Call it when every encoded row has been learned and no block awaits `decide`.
        """
        parts = self._saved_window.changes(self._window) | {"learner": self._pack()}
        if (schema := pack(self.schema)) != self._saved_schema:
            parts["schema"] = self._saved_schema = schema
        return parts

    def parts(self) -> dict[str, bytes]:
        """A whole checkpoint. It has no effect on `changes`."""
        rows = {name: part for name, part in SavedWindow().changes(self._window).items() if part}
        return rows | {"learner": self._pack(), "schema": pack(self.schema)}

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
        self.schema, self._saved_schema = Schema(**unpack(parts["schema"], "the saved schema")), parts["schema"]
        self._progress, self._drifts = _Progress(**saved["progress"]), DriftLog(**saved["drifts"])
        self._lay_out(Layout(*saved["layout"]))
        self.engine.load(saved["engine"], self._saved_window.restore(parts))

    def _pack(self) -> bytes:
        settings = {name: getattr(self.settings, name) for name in _SHAPING_SETTINGS}
        engine = {"layout": self.engine.layout, "engine": self.engine.save(self.engine.layout.nodes)}
        return pack({"settings": settings, "progress": self._progress, "drifts": self._drifts} | engine)

    @property
    def _counted_classes(self) -> int:
        """Among many classes, the histograms have room for the next few, which spares counting the window again."""
        return self._progress.classes if self._progress.classes <= WIDTH else self.engine.layout.classes

    def _lay_out(self, layout: Layout) -> Engine:
        self.engine = Engine(self.settings, layout)
        self.engine.activate(self.schema.nominal[: self._progress.columns], self._progress.classes)
        self._state, self._window = self.engine.state, self.engine.state.window
        self._state.watching = self.settings.method == "scvfdt" and self._detector is None
        self._state.block_end = policy.block_length(self._window)
        self._longest_window = policy.longest(self._window, self.settings.max_window)
        self._sampled, self._jumps = np.empty(SAMPLE, np.uint32), np.empty(layout.columns)
        self._recount = True
        return self.engine

    def _make_room(self, addition: Addition) -> None:
        progress, old = self._progress, self.engine if self._progress.classes else None
        if old and addition.columns > progress.columns:
            progress.refit_at = min(progress.refit_at, self.rows + _NEW_COLUMN_ROWS)
        self._recount |= progress.classes < addition.classes <= WIDTH
        progress.columns, progress.classes = addition.columns, addition.classes
        progress.first_columns = progress.first_columns or addition.columns
        nominal = self.schema.nominal[: addition.columns]
        layout = plan_layout(self.settings, addition.columns, addition.classes, progress.first_columns, any(nominal))
        if old is None:
            self._lay_out(layout)
        elif layout == old.layout:
            old.activate(nominal, addition.classes)
        else:
            old.move_to(self._lay_out(layout))

    def _advance_tick(self, rows: Rows, start: int, stop: int) -> int:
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
            self._window, state.alarm, state.onset, size, self.schema.names, progress.classes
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
            if self._state.watching:
                self._drifts.add_jump(self._window, start, self._jumps, self.schema.names)

    def _review(self, tree: Tree, forgotten: int) -> TreeQuestion:
        rule = self.engine.growths[tree.number]
        grace = 40 + 5 * self._progress.classes if rule.eager else 200  # The fewest new rows worth a look.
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
