"""The page that the dashboard and the reports share, and the files it is made of."""

import base64
import hashlib
import html
import re
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from string import Template

STATIC = Path(__file__).with_name("static")
#: In the order in which a page must load them.
COMPONENTS = (
    *(f"vendor/{name}.js" for name in ("preact", "preact-hooks", "htm")),
    *(f"{name}.js" for name in ("words", "parts", "table", "chart", "figures")),
    *(f"panels/{name}.js" for name in ("served", "learn", "rules", "records", "anonymize", "flow")),
)


def chart_library() -> Path:
    """The plotly.js that the plotly package ships. Importing the package would take longer than a small job."""
    package = find_spec("plotly")
    assert package and package.origin
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


def digest(inline: str) -> str:
    """How a content security policy names an inline script or style."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


def policy(scripts: Iterable[str], styles: Iterable[str]) -> str:
    """A content security policy that allows these scripts and style sheets, and loads nothing else."""
    return (
        f"default-src 'none'; script-src {' '.join(scripts)}; img-src data:; base-uri 'none'; form-action 'none'; "
        # Plotly adds its rules to an empty style element, and sets style attributes.
        f"style-src {' '.join(styles)} {digest('')}; style-src-attr 'unsafe-inline'"
    )


def page(title: str, head: str, scripts: str) -> str:
    """`title` is text; the others are markup."""
    template = Template((STATIC / "page.html").read_text(encoding="utf-8"))
    # Plotly would add a style sheet for maps, which the policy blocks, unless an element has that sheet's id.
    ids = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', chart_library().read_bytes())
    head += "".join(f'<template id="{name.decode()}"></template>' for name in ids)
    return template.substitute(title=html.escape(title), head=head, scripts=scripts)
