"""Figures of each kind of job, with markup wherever users' text can be."""

import math

MARKUP = '</script><img src=x onerror="alert(1)"><b>$bold</b>'

LEARN = {
    "accuracy": 0.875,
    "kappa": math.nan,
    "history": [
        {"row": 1000 * n, "accuracy": 0.9 - 0.3 * (n == 20), "majority": 0.5, "previous_label": 0.55, "window": n * 100}
        for n in range(40)
    ],
    "drifts": [{"row": 20_000, "kind": "abrupt", "attributes": [MARKUP, "price"]}],
    "tree": {"name": "all rows", "rows": 9, "children": [{"name": MARKUP, "rows": 4, "children": []}]},
    "importance": {MARKUP: 0.75, "price": 0.25},
    "classes": [MARKUP, "up"],
    "confusion": [[5, 1], [0, 3]],
    "model": {"version": 3, "age_s": 2.5, "accuracy": 0.9},
    "verdicts": [
        {"row": 9, "version": 3, "passed": True, "accuracy": 0.9, "serving": None, "majority": 0.5, "reason": "passed"}
    ],
}
RULES = {
    "baskets": 100,
    "top_rules": [
        {"antecedent": [MARKUP, "tea"], "consequent": ["milk"], "support": 0.1, "confidence": 0.8, "lift": 2}
    ],
}
DEDUPE = {
    "entities": 7,
    "merges": [{"entity_id": 1234, "records": [{"name": MARKUP, MARKUP: "1"}, {"name": "Ann", MARKUP: "1"}]}],
    "entity_sizes": [{"size": 1, "entities": 6}, {"size": 2, "entities": 1}],
}
BY_KIND = {"learn": LEARN, "rules": RULES, "dedupe": DEDUPE}


def job(kind, rows=500):
    edges = [("spout", "decode"), ("decode", "tree"), ("tree", "gain"), ("gain", "tree")]
    return {
        "kind": kind,
        "role": "owner",
        "healthy": True,
        "problem": None,
        "rows_in": rows + 1,
        "rows": rows,
        "dead_letters": 1,
        "lag": None,
        "saved_at": 1.8e9,
        "edges": [{"from": source, "to": target, "rows": rows, "waiting": 7} for source, target in edges],
        "recent_dead_letters": [{"topic": "in", "partition": 0, "offset": 5, "reason": MARKUP}],
        **BY_KIND[kind],
    }
