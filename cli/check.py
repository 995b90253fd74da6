"""`driftmill check`: try a config before a worker does."""

from typing import TYPE_CHECKING

import click

from ..formats.output import to_json
from .common.config_option import config_argument

if TYPE_CHECKING:
    from ..topology.config import Config


@click.command("check")
@config_argument
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def command(config: "Config", as_json: bool) -> None:
    """Try every connection, right and setting of CONFIG, and say what is wrong.

    It changes nothing, so workers may be running. The exit status is 1 if anything is wrong.
    """
    from ..topology.monitoring.checks import check_all

    faults = check_all(config)
    if as_json:
        click.echo(to_json({"ok": not any(faults.values()), "problems": faults}))
    else:
        click.echo("\n".join(f"{part}: {line}" for part, lines in faults.items() for line in lines or ["ok"]))
    if count := sum(map(len, faults.values())):
        raise click.ClickException(f"{count} problem{'s' * (count > 1)}")
