"""The options of the steward's loop, which `dedupe` and `link` share."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...formats.output import check_table_path, write_table
from ...formats.source import Source
from .options import Command, output_file

if TYPE_CHECKING:
    import polars as pl

REPORTED = 200


class _ReadFile(click.ParamType):
    """A second input. It is no `click.Path`, since it may be the first again, or the output that it makes way for."""

    name = "file"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(click.Path(exists=True, dir_okay=False).convert(value, param, ctx))


READ_FILE = _ReadFile()


def review_options(command: Command) -> Command:
    for option in (
        click.option(
            "--labels", multiple=True, type=READ_FILE, metavar="PAIRS", help="Obey and learn from its answers."
        ),
        click.option("--review-pairs", type=click.IntRange(1), default=200, help="How many pairs --review writes."),
        output_file("--review", metavar="PAIRS", help="Also write the pairs most worth a look, to answer yes or no."),
    ):
        command = option(command)
    return command


def keep_inputs(inputs: Iterable[str | None], outputs: Iterable[str | None]) -> None:
    read = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        if os.path.realpath(path) in read:
            raise click.UsageError(f"{path} is named twice; give each output a file of its own")


def check_review(path: str | None) -> None:
    """Refuse, before the work, a path that is no table's or that holds a steward's answers."""
    from ...batch.dedup.steward.sheet import has_answers
    from ...formats.tables.reader import read_table

    if path:
        check_table_path(path)
        if os.path.exists(path) and os.path.getsize(path) and has_answers(read_table(Source(path))):
            raise click.UsageError(f"{path} holds answers; give it to --labels, and --review a new file")


def read_sheets(paths: Iterable[str]) -> dict[str, "pl.DataFrame"]:
    from ...formats.tables.reader import read_table

    return {path: read_table(Source(path)) for path in paths}


def write_review(sheet: "pl.DataFrame", path: str) -> int:
    """Return the number of pairs."""
    if Path(path).suffix.lower() in (".csv", ".tsv"):  # Excel reads them as UTF-8 only after a byte order mark.
        sheet = sheet.rename({sheet.columns[0]: "\ufeff" + sheet.columns[0]})
    write_table([sheet], path)
    return sheet.height
