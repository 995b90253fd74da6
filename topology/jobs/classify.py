"""The job `classify`: answers each event with the newest model that passed a learn job's gate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from ...formats.values.cells import spelled, text_of
from ...models.features.frames import class_series, likeliest
from ...models.serving.live import follow
from ...models.serving.model import Model
from ...models.serving.registry import Follower
from ...models.tree.warm_up import compile_all
from ..runtime.context import Context
from ..runtime.job import Job, JobName, JobSettings
from ..runtime.rows import Rows, all_but

MAX_ID_BYTES = 64 << 10  # A prediction repeats the key and the id, and must fit a broker's default message size.


class ClassifySettings(JobSettings, frozen=True, kw_only=True):
    model: JobName
    id: str = "id"


class Classify(Job[ClassifySettings]):
    Settings = ClassifySettings
    outputs = ("predictions",)
    stateful = False

    def __init__(self, settings: ClassifySettings, context: Context, saved: Mapping[str, bytes]) -> None:
        super().__init__(settings, context, saved)
        self._follower = Follower(context.reader.models(settings.model))
        self._classify = context.agent("classify", self._answer)

    @classmethod
    def warm_up(cls, settings: ClassifySettings) -> None:
        compile_all()

    async def ready(self) -> bool:
        if found := await self.context.reader.patiently(self._follower.refresh):
            follow(self._follower)  # Later versions are loaded in a thread, and swapped in between two batches.
        return found

    async def take(self, rows: Rows) -> None:
        assert self._follower.current
        await self._classify(rows, *self._follower.current, rows=len(rows))

    def _answer(self, rows: Rows, version: int, model: Model) -> None:
        probabilities, rejected = model.predict_proba(rows.table)
        sizes = spelled(rows.column(self.settings.id)).str.len_bytes().fill_null(0).to_numpy()
        sizes = sizes + np.array([len(key or b"") for key in rows.keys])
        too_long = dict.fromkeys(np.flatnonzero(sizes > MAX_ID_BYTES).tolist(), "its key and id are over 64 KiB")
        if rejected := sorted((dict(rejected) | too_long).items()):
            self.context.reject(rows, rejected)
            usable = all_but(rejected, len(rows))
            rows, probabilities = rows.filter(usable), probabilities[usable]
        origins = rows.origins()
        ids = rows.column(self.settings.id)
        names = [str(text_of(label)) for label in model.classes]
        answers = {
            "id": rows.ids(self.settings.id).fill_null(origins) if ids.has_nulls() else ids,
            "prediction": class_series("prediction", likeliest(probabilities), model.classes),
            "probabilities": pl.DataFrame(probabilities.round(6), schema=names, orient="row").to_struct(),
            "model_version": np.full(len(rows), version),
            "origin": origins,
        }
        self.context.send("predictions", pl.DataFrame(answers).write_ndjson().encode().splitlines(), rows.keys)

    def figures(self) -> dict[str, Any]:
        if self._follower.current:
            return {"model_version": self._follower.version}
        return {"no_model": f"job {self.settings.model!r} has published no model yet, so events wait in Kafka"}


JOB = Classify
