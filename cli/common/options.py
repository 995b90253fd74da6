"""Arguments and options that several commands share."""

import codecs
import functools
import os
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from ...core.errors import DriftmillError
from ...core.files import check_writable
from ...formats.output import check_table_path
from ...formats.source import Source
from .startup import quick_start

Command = Callable[..., Any]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_DECIMAL_MARKS = {"point": ".", "comma": ","}


def _checked(check: Callable[[str], str | None]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """A click callback that gives the option what `check` returns, or else leaves it as it is."""

    def callback(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
        try:
            return None if value is None else check(value) or value
        except (DriftmillError, LookupError) as error:
            raise click.BadParameter(str(error)) from error

    return callback


def _encoding(name: str) -> str:
    "".encode(name)  # Refuses codecs that are not for text, such as base64.
    return codecs.lookup(name).name


def _character(text: str) -> str:
    character = _SEPARATOR_NAMES.get(text, text)
    if len(character) > 1 or character in ("\r", "\n"):
        raise DriftmillError("give one character")
    return character


def _refuse_overwrites(context: click.Context) -> None:
    """No output may take the place of an input or of another output."""
    seen: set[str] = set()
    for option in context.command.params:
        if isinstance(option.type, click.Path) and (path := context.params.get(str(option.name))) not in (None, "-"):
            if (real := os.path.realpath(str(path))) in seen:
                raise click.UsageError(f"{path} is named twice; give each output a file of its own")
            seen.add(real)


def input_text(command: Command) -> Command:
    """Add FILE and `--encoding`. The command receives them, with any options for tables, as `source`."""

    @click.argument("path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
    @click.option("--encoding", callback=_checked(_encoding), help="FILE's encoding, if it is not detected rightly.")
    @functools.wraps(command)
    def with_source(**options: Any) -> Any:
        source = Source(**{field.name: options.pop(field.name) for field in fields(Source) if field.name in options})
        if source.separator == source.quote != "" or not source.quote.isascii():
            raise click.UsageError("--quote must be an ASCII character other than the separator")
        _refuse_overwrites(click.get_current_context())
        with quick_start():
            return command(source=source, **options)

    return with_source


_TABLE_OPTIONS = (
    click.option("--separator", callback=_checked(_character), help="Its separator: a character, tab or space."),
    click.option("--quote", default='"', callback=_checked(_character), help="Its quote character, or '' for none."),
    click.option(
        "--decimal",
        type=click.Choice(list(_DECIMAL_MARKS)),
        callback=_checked(_DECIMAL_MARKS.get),
        help="Its decimal mark, if its numbers leave that open.",
    ),
    click.option("--header-line", type=click.IntRange(0, 10_000), help="The line of its header, or 0 for none."),
    click.option(
        "--odd-rows", type=click.Choice(["skip", "keep"]), help="What to do with a row that may be units or totals."
    ),
    click.option("--sheet", help="The sheet to read, if it is a workbook."),
)


def input_file(command: Command) -> Command:
    """Add FILE and the options for reading it as a table. The command receives them as `source`."""
    for option in reversed(_TABLE_OPTIONS):
        command = option(command)
    return input_text(command)


def output_table(required: bool = True) -> Callable[[Command], Command]:
    """Add `-o`, checked before the work starts. The command receives it as `output`."""
    return click.option(
        "-o",
        "--output",
        required=required,
        type=click.Path(dir_okay=False),
        callback=_checked(check_table_path),
        help="A .csv, .tsv, .parquet or .jsonl file.",
    )


def output_file(*names: str, **settings: Any) -> Callable[[Command], Command]:
    """Add an option that names any other file to write, checked before the work starts."""
    return click.option(*names, type=click.Path(dir_okay=False), callback=_checked(check_writable), **settings)


report_file = output_file("--report", metavar="OUT.html", help="Also write a self-contained page of the results.")
