"""The entry point. Command modules import their heavy libraries only when they run, so `--help` is instant."""

import importlib
from typing import Any

import click

from ..core.errors import DriftmillError

COMMANDS = (
    *("demo", "learn", "predict", "itemsets", "rules", "randomize", "dedupe", "link", "anonymize"),
    *("check", "run", "feed", "status", "replay", "reset", "pin"),
)


class Commands(click.Group):
    """Finds the command NAME as `command` in the module NAME, and reports users' errors as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f".{cmd_name}", __package__).command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:
            raise click.UsageError(error.format_message()) from error  # Without a context it prints no usage text.
        except (DriftmillError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="driftmill")
def main() -> None:
    """Mine streams from Kafka or from files."""
