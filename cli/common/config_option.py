"""The CONFIG argument of the commands that work on Kafka and Redis."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    import redis

    from ...topology.config import Config


def _load(_context: Any, _parameter: Any, path: str | None) -> "Config | None":
    from ...topology.config import load_config

    return None if path is None else load_config(path)


CONFIG_FILE = click.Path(exists=True, dir_okay=False)
config_argument = click.argument("config", type=CONFIG_FILE, callback=_load)
config_option = click.option(
    "--config", type=CONFIG_FILE, callback=_load, help="Take the Kafka settings from this file."
)


@contextmanager
def redis_of(config: "Config", job: str) -> Iterator["redis.Redis"]:
    """A client for the job's keys."""
    import redis

    from ...topology.backends.redis import refusal

    try:
        with config.redis.client(job) as client:
            yield client
    except redis.RedisError as error:
        raise refusal(error) from error
