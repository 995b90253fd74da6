"""`driftmill predict`: apply a stored model to a file."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from ..core.errors import DriftmillError
from ..formats.output import write_table
from ..formats.source import Source
from .common.options import input_file, output_table
from .common.summary import Summary, progress, summarised
from .learn import say, with_columns

if TYPE_CHECKING:
    import polars as pl

    from ..models.serving.model import Model

_SCORED_CELLS = 1 << 21  # Rows times classes, at a time.


def _from_redis(url: str, job: str) -> tuple[int, "Model"]:
    import redis

    from ..models.serving.live import connect

    models = connect(url, job)
    try:
        version = models.current_version()
        if version is None:
            raise DriftmillError(f"job {job!r} has no model in Redis; `driftmill status` says why")
        return version, models.load(version)
    except redis.RedisError as error:
        raise DriftmillError(f"cannot read the model from Redis: {error}") from error


class _Predictor:
    def __init__(self, source: Source, model: "Model", probabilities: bool) -> None:
        self._source, self._model, self._probabilities = source, model, probabilities
        self.rows = 0
        self.missing = set(model.columns)

    def batches(self) -> Iterator["pl.DataFrame"]:
        from ..formats.tables.reader import read_pairs
        from ..formats.values.cells import column_key

        used = set(map(column_key, self._model.columns))
        pairs = read_pairs(self._source, lambda n: column_key(n) not in used)
        length = _SCORED_CELLS // max(len(self._model.classes), 1)
        with progress("rows") as count:
            for written, values in pairs:
                present = set(map(column_key, values.columns)) if self.missing else ()
                self.missing = {name for name in self.missing if column_key(name) not in present}
                for start in range(0, max(len(values), 1), length):
                    added = self._predict(values[start : start + length])
                    yield with_columns(self._source, written[start : start + length], added)
                count(len(values))
        if self.missing and len(self.missing) == len(self._model.columns):
            raise self._source.error(f"it has none of the model's columns, such as {self._model.columns[0]!r}")

    def _predict(self, values: "pl.DataFrame") -> list["pl.Series"]:
        import polars as pl

        from ..models.features.frames import class_series, likeliest

        shares, rejected = self._model.predict_proba(values)
        for index, reason in rejected:
            raise self._source.error(f"row {self.rows + index + 1:,}: {reason}")
        self.rows += len(values)
        added = [class_series("prediction", likeliest(shares), self._model.classes)]
        if self._probabilities:
            added += map(pl.Series, (f"probability_{label}" for label in self._model.classes), shares.T)
        return added


@click.command("predict")
@input_file
@click.option("--model", type=click.Path(exists=True), help="A model's file, or a folder whose newest model is used.")
@click.option("--redis", "url", metavar="URL", help="Or the Redis in which a job keeps its models.")
@click.option("--job", metavar="NAME", help="That job.")
@click.option("--probabilities", is_flag=True, help="Also add a column with each class's probability.")
@output_table()
@summarised
def command(
    source: Source, model: str | None, url: str | None, job: str | None, probabilities: bool, output: str
) -> Summary:
    """Write FILE's rows with a `prediction` added."""
    if (bool(url), bool(job)) != (not model, not model):
        raise click.UsageError("give either --model, or --redis and --job")
    from ..models.serving.registry import read_model
    from ..models.tree.warm_up import compilation_notice

    version, loaded = _from_redis(url, job) if url and job else (None, read_model(str(model)))
    predictor = _Predictor(source, loaded, probabilities)
    with compilation_notice(say):
        write_table(predictor.batches(), output)
    missing = sorted(predictor.missing)
    if missing:
        source.note(
            f"{len(missing):,} of the model's columns are not in it and count as missing, such as {missing[0]!r}"
        )
    return {"rows": predictor.rows, "model_rows": loaded.rows, "model_version": version, "missing_columns": missing}
