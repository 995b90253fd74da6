"""The job `classify`: answers each event with the model that a learn job serves."""

import asyncio
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
import redis

from ...core.errors import DriftmillError
from ...formats.messages.decoder import MessageDecoder
from ...formats.messages.json_records import NestedError
from ...formats.values.cells import spelled
from ...models.features.monitor import InputMonitor, outcomes
from ...models.serving.job_predictor import JobPredictor, Prediction, Predictions
from ...models.serving.live import HISTORY_TIMEOUT_S, follow, unfollow
from ...models.serving.registry import Follower, job_key
from ...models.tree.warm_up import compile_all
from ..runtime.context import Context, Output, Publications
from ..runtime.job import Job, JobName, JobSettings
from ..runtime.progress import STATUS
from ..runtime.rows import Rows, all_but

MAX_ID_BYTES = 64 << 10  # A prediction repeats the key and the id, and must fit a broker's default message size.

_FEW_RECORDS = 30  # Up to here, one at a time is quicker than a table.
_WATCHED_TOGETHER, _MOST_UNWATCHED = 100, 2000
_KEPT_DRIFTS, _SHOWN_COLUMNS = 20, 10
_encode, _encode_lines = msgspec.json.Encoder().encode, msgspec.json.Encoder().encode_lines


class ClassifySettings(JobSettings, frozen=True, kw_only=True):
    model: JobName
    id: str = "id"
    contributions: bool = False


class Classify(Job[ClassifySettings]):
    Settings = ClassifySettings
    outputs = ("predictions",)
    stateful = False
    route = "predict"

    def __init__(self, settings: ClassifySettings, context: Context, saved: Mapping[str, bytes]) -> None:
        super().__init__(settings, context, saved)
        self._follower = Follower(context.reader.models(settings.model))
        self._predictor = JobPredictor(self._follower, context.reader.client(settings.model, HISTORY_TIMEOUT_S))
        self._classify = context.agent("classify", self._answer_rows)
        self._classify_aside = context.agent("classify", self._answer_rows, in_thread=True)
        self._monitor, self._unwatched = InputMonitor(), deque[dict[str, Any]](maxlen=_MOST_UNWATCHED)
        self._drifts: deque[dict[str, Any]] = deque(maxlen=_KEPT_DRIFTS)
        self._history_columns: set[str] = set()
        self._no_model = ""
        self._requests = self._without_history = 0

    @classmethod
    def shared_outputs(cls, settings: ClassifySettings) -> tuple[str, ...]:
        return (f"{settings.model}.drifts",)

    @classmethod
    def warm_up(cls, settings: ClassifySettings) -> None:
        compile_all()

    async def ready(self) -> bool:
        if found := await self.context.reader.patiently(self._follower.refresh):
            follow(self._follower)  # Later versions are loaded in a thread, and swapped in between two batches.
        else:
            self._no_model = await self.context.reader.patiently(self._why_no_model)
        self.context.problem("no_model", None if found else self._no_model)
        return found

    def _why_no_model(self) -> str:
        job = self.settings.model
        status = self.context.reader.client(job).hget(job_key(job, "checkpoint"), STATUS)
        if status is None:
            return f"Redis knows no learn job {job!r} yet, so events wait in Kafka; if that lasts, check `model`"
        return f"job {job!r} has published no model yet, so events wait in Kafka; its own status says why"

    def close(self) -> None:
        unfollow(self._follower)

    async def take(self, rows: Rows) -> None:
        # Redis may be slow to give the history, and the worker's other jobs must not wait for that.
        await (self._classify_aside if self._predictor.served.has_keys else self._classify)(rows, rows=len(rows))

    def _answer_rows(self, rows: Rows) -> None:
        field, origins, keys = self.settings.id, rows.origins(), rows.keys
        ids, places, keyed = rows.column(field), origins.to_list(), any(keys)
        if ids.null_count() == len(rows) and not keyed:
            plain, reasons = places, {}
        else:
            ids = rows.ids(field).fill_null(origins) if ids.has_nulls() else ids
            plain, reasons = _plain(ids), _too_long(ids, keys if keyed else [])
        times = rows.timestamps_ms() / 1000 if self._predictor.served.has_keys else None
        made = self._predictor.many(rows.table, plain, places, times, self.settings.contributions)
        answers, reasons = made.answers, reasons | made.refused()
        if reasons:
            self.context.reject(rows, sorted(reasons.items()))
            usable = np.flatnonzero(all_but(reasons.items(), len(rows))).tolist()
            answers, keys = [answers[row] for row in usable], [keys[row] for row in usable]
        self.context.send("predictions", _encode_lines(answers).splitlines(), keys if keyed else None)
        self._watch(made, origins[-1])

    def _watch(self, made: Predictions, place: str) -> None:
        """Compare the events and their answers with the training window. The history's columns move by themselves."""
        model, scored = made.model, made.scored
        self._history_columns |= made.added
        self._without_history += (lacking := int((~made.complete).sum()))
        if model.profile is None:
            return
        rows = made.complete if lacking else slice(None)  # The others' answers differ for a reason that is known.
        watched = scored.values[rows], outcomes(model.encoder, scored.said[rows])
        for event in self._monitor.observe(model.profile, model.encoder, *watched):
            if (column := event["column"]) not in self._history_columns:
                self._drifts.append({"time": time.time(), "column": column, "cause": event["cause"]})
                drift = {"id": f"{self.context.name}:{place}:{column}", "row": model.rows, "onset": model.rows}
                drift |= event | {"attributes": [column], "window": 0, "job": self.context.name}
                self.context.outputs.append(Output(self.shared_outputs(self.settings)[0], [_encode(drift)]))

    def can_answer(self) -> bool:
        return self._follower.current is not None

    async def answer(self, records: list[dict[str, Any]], options: Mapping[str, str]) -> list[Any]:
        self._requests += len(records)
        self._unwatched += records
        return await answer_records(self._predictor, self.settings, records, options)

    async def tick(self) -> None:
        """Events that came over HTTP are watched too, many at a time."""
        if len(self._unwatched) >= _WATCHED_TOGETHER:
            records = list(self._unwatched)
            self._unwatched.clear()
            await asyncio.to_thread(self._watch_records, records)

    def _watch_records(self, records: list[dict[str, Any]]) -> None:
        for table, _, _, _ in MessageDecoder(None, self.settings.record).decode(list(map(_encode, records)))[0]:
            self._watch(self._predictor.many(table, [None] * len(table)), f"http:{time.time():.3f}")

    def figures(self) -> dict[str, Any]:
        if not self._follower.current:
            return {"model_job": self.settings.model, "no_model": self._no_model}
        odd = [item for item in self._monitor.problems.items() if item[0] not in self._history_columns][:_SHOWN_COLUMNS]
        self.context.problem("input", "; ".join(f"{column}: {cause}" for column, cause in odd) or None)
        figures: dict[str, Any] = {"model_job": self.settings.model, "model_version": self._follower.version}
        figures["requests"] = self._requests
        figures |= {"without_history": self._without_history} if self._follower.current.has_keys else {}
        return figures | {"input_drift": dict(odd), "input_drifts": list(self._drifts)}


class ModelResponder:
    """Answers requests with a learn job's model, in a worker that has no classify job for it."""

    def __init__(self, reader: Publications, job: str) -> None:
        self._settings = ClassifySettings(topic=job, model=job)
        self._predictor = JobPredictor(Follower(reader.models(job)), reader.client(job, HISTORY_TIMEOUT_S))

    @classmethod
    async def start(cls, reader: Publications, job: str) -> Self:
        responder = cls(reader, job)
        with suppress(redis.RedisError, DriftmillError):  # The thread that follows tries again, and logs the cause.
            await asyncio.to_thread(responder._predictor.follower.refresh)
        follow(responder._predictor.follower)
        return responder

    def can_answer(self) -> bool:
        return self._predictor.follower.current is not None

    async def answer(self, records: list[dict[str, Any]], options: Mapping[str, str]) -> list[Any]:
        return await answer_records(self._predictor, self._settings, records, options)


def _too_long(ids: pl.Series, keys: list[bytes | None]) -> dict[int, str]:
    sizes = np.zeros(len(ids), np.int64) if ids.dtype.is_numeric() else spelled(ids).str.len_bytes().to_numpy()
    if sizes.max() + max(map(len, filter(None, keys)), default=0) <= MAX_ID_BYTES:
        return {}
    sizes = sizes + np.array([len(key or b"") for key in keys] or 0)
    return dict.fromkeys(np.flatnonzero(sizes > MAX_ID_BYTES).tolist(), "its key and id are over 64 KiB")


def _plain(ids: pl.Series) -> list[Any]:
    return (ids if ids.dtype.is_numeric() or ids.dtype == pl.Boolean else spelled(ids)).to_list()


async def answer_records(
    predictor: JobPredictor, settings: ClassifySettings, records: list[dict[str, Any]], options: Mapping[str, str]
) -> list[Any]:
    """A prediction or an error for each record of a request."""
    explained = options.get("contributions", str(settings.contributions)).lower() in ("", "1", "true")
    work = _answer_table if len(records) > _FEW_RECORDS or settings.record else _answer_each
    if work is _answer_each and not predictor.served.has_keys:
        return work(predictor, settings, records, explained)
    return await asyncio.to_thread(work, predictor, settings, records, explained)


def _answer_each(
    predictor: JobPredictor, settings: ClassifySettings, records: list[dict[str, Any]], explained: bool
) -> list[Any]:
    answers: list[Prediction | dict[str, str]] = []
    for record in records:
        try:
            answers.append(answer := predictor.one(record, explained))
            answer.id = record.get(settings.id)
        except (DriftmillError, NestedError) as error:
            answers.append({"error": str(error)})
    return answers


def _answer_table(
    predictor: JobPredictor, settings: ClassifySettings, records: list[dict[str, Any]], explained: bool
) -> list[Any]:
    answers: list[Any] = [None] * len(records)
    parts, unreadable = MessageDecoder(None, settings.record).decode(list(map(_encode, records)))
    for place, _, reason, _ in unreadable:
        answers[place] = {"error": reason}
    for table, places, _, _ in parts:
        ids = _plain(table[settings.id]) if settings.id in table.columns else [None] * len(table)
        made = predictor.many(table, ids, contributions=explained)
        refused = made.refused()
        for row, (place, answer) in enumerate(zip(places.tolist(), made.answers, strict=True)):
            answers[place] = {"error": refused[row]} if row in refused else answer
    return answers


JOB = Classify
