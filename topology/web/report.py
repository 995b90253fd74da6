"""A job's figures as one self-contained page, drawn by the dashboard's components."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.files import atomic_file
from ...formats.output import to_json
from .assets import COMPONENTS, STATIC, chart_library, digest, page, policy


def write_report(path: str | Path, kind: str, title: str, figures: Mapping[str, Any]) -> None:
    """Write the page. `kind` names the panels in static/panels/ that show the `figures`."""
    files = [chart_library(), *(STATIC / name for name in (*COMPONENTS, "report.js"))]
    scripts = [file.read_text(encoding="utf-8") for file in files]
    style = (STATIC / "style.css").read_text(encoding="utf-8")
    # With no "<" left in it, no value can close the element that holds it.
    data = to_json({"kind": kind, "title": title, "figures": figures}).decode().replace("<", "\\u003c")
    head = f'<meta http-equiv="Content-Security-Policy" content="{policy(map(digest, scripts), [digest(style)])}">'
    body = f'<script id="data" type="application/json">{data}</script>'
    body += "".join(f"<script>{script}</script>" for script in scripts)
    with atomic_file(path) as file:
        file.write(page(f"{title} · driftmill", f"{head}<style>{style}</style>", body).encode())
