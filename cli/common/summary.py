"""What a command tells its user: progress on stderr, and one summary on stdout."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from ...formats.output import to_json

Summary = dict[str, Any]

_LISTED = 20


def _brief(value: Any) -> str:
    if isinstance(value, list | tuple):
        more = f" and {len(value) - _LISTED:,} more" if len(value) > _LISTED else ""
        return ", ".join(map(_brief, value[:_LISTED])) + more if value else "none"
    if isinstance(value, dict):
        return "; ".join(f"{_brief(key)} {_brief(inner)}" for key, inner in value.items())
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    text = "none" if value is None else str(value)
    return text if text.isprintable() else repr(text)  # Users' text must not steer the terminal.


def _lines(summary: Summary, indent: str = "") -> Iterator[str]:
    for key, value in summary.items():
        if isinstance(value, dict):
            yield f"{indent}{_brief(key)}:"
            yield from _lines(value, indent + "  ")
        elif isinstance(value, list) and value and isinstance(value[0], dict | list):
            yield f"{indent}{_brief(key)}:"
            yield from (f"{indent}  {_brief(item)}" for item in value[:_LISTED])
            if len(value) > _LISTED:
                yield f"{indent}  and {len(value) - _LISTED:,} more"
        else:
            yield f"{indent}{_brief(key)}: {_brief(value)}"


def summarised(command: Callable[..., Summary]) -> Callable[..., None]:
    """Add `--json`, and print the summary that the command returns."""

    @click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
    @functools.wraps(command)
    def with_summary(as_json: bool, **options: Any) -> None:
        summary = command(**options)
        click.echo(to_json(summary) if as_json else "\n".join(_lines(summary)))

    return with_summary


@contextmanager
def progress(unit: str, total: int | None = None) -> Iterator[Callable[[int], object]]:
    """Yield a function that counts work done. On a terminal, a bar appears once the work has taken two seconds."""
    from tqdm import tqdm

    with tqdm(
        total=total, unit=f" {unit}", unit_scale=True, delay=2, mininterval=0.5, leave=False, disable=None
    ) as bar:
        yield bar.update
