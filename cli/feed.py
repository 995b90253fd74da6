"""`driftmill feed`: a file's rows to a Kafka topic."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from ..formats.source import Source
from .common.config_option import config_option
from .common.options import input_file
from .common.summary import Summary, progress, summarised
from .itemsets import layout_options

if TYPE_CHECKING:
    from ..topology.config import Config

_FASTA = re.compile(r"(?:\s*+[;#].*+)*+\s*+>")  # Comments, and then a header.


@click.command("feed")
@input_file
@click.option("--topic", required=True, help="Created if it is missing.")
@click.option("--kafka", metavar="HOST:PORT", help="The broker.  [default: 127.0.0.1:9092]")
@config_option
@click.option("--key", metavar="COL", help="Key rows by this column, spreading them over the partitions.")
@click.option("--rate", type=click.FloatRange(0, min_open=True), help="Messages a second, at the most.")
@click.option("--baskets", is_flag=True, help="Send FILE as baskets, for a rules job.")
@click.option("--items", metavar="CATALOGUE", type=click.Path(exists=True, dir_okay=False), help="Randomise baskets.")
@click.option("--item-epsilon", type=click.FloatRange(0, min_open=True), help="The privacy loss for one item.")
@layout_options
@summarised
def command(
    source: Source,
    topic: str,
    kafka: str | None,
    config: "Config | None",
    key: str | None,
    rate: float | None,
    baskets: bool,
    items: str | None,
    item_epsilon: float | None,
    layout: dict[str, Any],
) -> Summary:
    """Send FILE to a Kafka topic, a row a message.

    Rows keep their order on partition 0, unless --key spreads them. A FASTA file is sent a record a message.
    With --items and --item-epsilon, baskets are randomised here, and the raw ones never reach Kafka.
    """
    import asyncio

    from msgspec.structs import replace

    from ..formats.baskets.layouts import Layout
    from ..topology.backends import files
    from ..topology.backends.kafka import feeding
    from ..topology.config import KafkaConfig
    from ..topology.monitoring.logs import configure_logging
    from ..topology.runtime.job import TOPIC_PATTERN

    if not re.match(TOPIC_PATTERN, topic):
        raise click.UsageError("--topic must be letters, digits, ., _ and -")
    if (items is None) != (item_epsilon is None):
        raise click.UsageError("--items and --item-epsilon go together")
    is_fasta = source.kind == "text" and bool(_FASTA.match(source.head))
    if key and (baskets or items or is_fasta):
        raise click.UsageError("--key is for tables only")
    configure_logging(as_json=False)
    settings = config.kafka if config else KafkaConfig()
    settings = replace(settings, bootstrap_servers=kafka or settings.bootstrap_servers)
    summary: Summary = {}
    messages: Iterable[files.Keyed]
    if baskets or items:
        from ..batch.itemsets.streaming.feeding import messages as basket_messages

        values, summary = basket_messages(source, Source(items) if items else None, item_epsilon, **layout)
        messages = ((value, None) for value in values)
    elif is_fasta:
        messages = files.fasta_messages(source)
    else:
        messages = files.table_messages(source, key, Layout(**layout).holds_items)
    with progress("messages") as advance:
        sent = asyncio.run(feeding.feed(settings, topic, messages, bool(key), rate, advance))
    return {"topic": topic, "rows": summary.get("baskets", sent), "messages": sent, **summary}
