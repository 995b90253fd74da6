"""`driftmill predict`: apply a stored model to a file."""

from typing import TYPE_CHECKING

import click

from ..core.errors import DriftmillError
from ..formats.output import write_table
from ..formats.source import Source
from .common.options import input_file, output_table
from .common.summary import Summary, progress, summarised
from .learn import say

if TYPE_CHECKING:
    from ..models.features.history import RedisHistory
    from ..models.serving.model import Model


def _from_redis(url: str, job: str) -> tuple[int, "Model", "RedisHistory | None"]:
    import redis

    from ..core.redis import connect
    from ..models.features.history import HISTORY, RedisHistory
    from ..models.serving.registry import RedisModels, job_key

    client = connect(url, job, timeout_s=5)
    models, history = RedisModels(client, job), RedisHistory(client, job_key(job, HISTORY))
    try:
        version = models.current_version()
        if version is None:
            raise DriftmillError(f"job {job!r} has no model in Redis; `driftmill status` says why")
        return version, models.load(version), history if history.sources() else None
    except redis.RedisError as error:
        raise DriftmillError(f"cannot read the model from Redis: {error}") from error


@click.command("predict")
@input_file
@click.option("--model", type=click.Path(exists=True), help="A model's file, or a folder whose newest model is used.")
@click.option("--redis", "url", metavar="URL", help="Or the Redis in which a job keeps its models.")
@click.option("--job", metavar="NAME", help="That job.")
@click.option("--probabilities", is_flag=True, help="Also add a column with each class's probability.")
@click.option("--explain", is_flag=True, help="Also add each column's contribution to the prediction.")
@output_table()
@summarised
def command(
    source: Source, model: str | None, url: str | None, job: str | None, probabilities: bool, explain: bool, output: str
) -> Summary:
    """Write FILE's rows with a `prediction` added, and for a number the two ends of its 80% interval."""
    if (bool(url), bool(job)) != (not model, not model):
        raise click.UsageError("give either --model, or --redis and --job")
    from ..models.evaluation.replay.prediction import FilePrediction
    from ..models.serving.registry import read_model
    from ..models.tree.warm_up import compilation_notice

    version, loaded, history = _from_redis(url, job) if url and job else (None, read_model(str(model)), None)
    with compilation_notice(say), progress("rows") as count:
        prediction = FilePrediction(source, loaded, history, probabilities, explain)
        write_table(prediction.written(count), output)
    for note in prediction.notes():
        source.note(note)
    return prediction.summary() | {"model_version": version}
