"""Fail unless imports run one way: cli -> topology -> models, batch -> formats -> core.

Only core/jit/ may import numba or llvmlite, and no two classes may share a name.
"""

import ast
import sys
from collections import defaultdict
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parent.parent
BROKERS = {"faust", "mode", "kafka", "aiokafka", "confluent_kafka"}
COMPILERS = {"numba", "llvmlite"}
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


faults, classes = [], defaultdict(list)
for folder, forbidden in FORBIDDEN.items():
    for file in sorted((ROOT / folder).rglob("*.py")):
        place = file.relative_to(ROOT)
        banned = forbidden | (set() if place.is_relative_to("core/jit") else COMPILERS)
        faults += [f"{place}:{line}: it must not import {name}" for line, name in imports(file) if name in banned]
        for node in ast.parse(file.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef):
                classes[node.name].append(str(place))
faults += [f"class {name} is in {' and '.join(places)}" for name, places in classes.items() if len(places) > 1]
sys.exit("\n".join(faults) or None)
