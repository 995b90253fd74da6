"""Fail unless imports run one way: cli -> topology -> models, batch -> formats -> core."""

import ast
import sys
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parent.parent
BROKERS = {"faust", "mode", "kafka", "aiokafka", "confluent_kafka"}
FORBIDDEN = {
    "cli": set(),
    "topology": {"cli"},
    "models": {"cli", "topology", "batch", *BROKERS},
    "batch": {"cli", "topology", "models", *BROKERS},
    "formats": {"cli", "topology", "models", "batch", *BROKERS},
    "core": {"cli", "topology", "models", "batch", "formats", *BROKERS},
}


def imports(file: Path):
    """Yield the line and the top folder or library of each import."""
    package = ".".join(("driftmill", *file.relative_to(ROOT).parent.parts))
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = alias.name
                if isinstance(node, ast.ImportFrom):
                    name = f"{resolve_name('.' * node.level + (node.module or ''), package)}.{name}"
                yield node.lineno, name.removeprefix("driftmill.").split(".")[0]


faults = [
    f"{file.relative_to(ROOT)}:{line}: {folder} must not import {name}"
    for folder, forbidden in FORBIDDEN.items()
    for file in sorted((ROOT / folder).rglob("*.py"))
    for line, name in imports(file)
    if name in forbidden
]
sys.exit("\n".join(faults) or None)
