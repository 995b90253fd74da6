"""`driftmill demo`: the topology on generated streams."""

import os
import sys

import click

from .common.summary import Summary, summarised


@click.command("demo")
@click.option("--stay", is_flag=True, help="Keep running until Ctrl-C.")
@click.option("--port", type=click.IntRange(0, 65535), default=6066, help="The dashboard's port on 127.0.0.1.")
@click.option("--browser/--no-browser", default=None, help="Open the dashboard.  [default: on a desktop]")
@summarised
def command(stay: bool, port: int, browser: bool | None) -> Summary:
    """Run every kind of job on generated data, with no servers."""
    import asyncio

    from ..topology.demo.story import Demo

    if browser is None:
        desktop = sys.platform == "darwin" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
        browser = desktop and sys.stderr.isatty()
    demo = Demo(lambda line: click.echo(line, err=True), lambda url: browser and click.launch(url), stay)
    return asyncio.run(demo.run(port))
