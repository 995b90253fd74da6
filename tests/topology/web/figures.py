"""Figures of each kind of job and report, with markup wherever users' text can be."""

import math

MARKUP = '</script><img src=x onerror="alert(1)"><b>$bold</b>'
TIME, CLOCK = 1_800_000_000, "2027-01-15 17:00:00"  # The tests' browser is in Tokyo.

_TREE = {"name": "all rows", "rows": 9, "children": [{"name": MARKUP, "rows": 4, "children": []}]}
_SERVED = {"rows": 2000, "time": TIME, "version": 16, "source": "job"}
_PLACES = [{"time": TIME + 10 * n - 200, "row": 1000 * (n + 1), "version": 16} for n in range(40)]
_SCORES = {"log_loss": 0.25, "accuracy": 0.91, "auc": 0.97, "average_precision": 0.9, "calibration_error": 0.02}
_CONSTANT = {"log_loss": 0.69, "accuracy": 0.52, "auc": 0.5, "average_precision": 0.48, "calibration_error": 0}
_LEARNED = {
    "task": "classification",
    "served": _SERVED | _SCORES | {"positive_class": MARKUP, "constant": _CONSTANT},
    "served_history": [
        at | {"log_loss": 0.25, "accuracy": 0.91, "constant_log_loss": 0.69, "constant_accuracy": 0.52}
        for at in _PLACES
    ],
    "calibration": [{"share": 0.6, "said": 0.05, "happened": 0.06}, {"share": 0.4, "said": 0.9, "happened": 0.88}],
    "importance": [{"column": MARKUP, "share": 0.5}, {"column": "price", "share": 0.25}],
    "accuracy": 0.875,
    "kappa": math.nan,
    "history": [at | {"accuracy": 0.9, "majority": 0.5, "previous_label": 0.55, "window": 900} for at in _PLACES],
    "drifts": [{"time": TIME, "row": 20_000, "onset": 19_990, "kind": "abrupt", "attributes": [MARKUP, "price"]}],
    "tree": _TREE,
}
_VERDICT = {"time": TIME, "row": 9, "measure": "log_loss", "loss": 0.2, "serving_loss": None, "constant_loss": 0.7}
_VERSIONS = {
    "model": {"version": 16, "pinned": True, "latest": 29, "published_at": TIME, "age_s": 2.5, "accuracy": 0.944},
    "verdicts": [
        _VERDICT | {"version": 29, "passed": True, "reason": "passed"},
        _VERDICT | {"version": None, "passed": False, "reason": MARKUP},
    ],
}
_REGRESSION = {
    "task": "regression",
    "served": _SERVED | {"rmse": 12.5, "mae": 9, "coverage": 0.79, "constant": {"rmse": 40, "mae": 31}},
    "served_history": [at | {"rmse": 12.5, "coverage": 0.79, "constant_rmse": 40} for at in _PLACES],
    "importance": _LEARNED["importance"],
    "drifts": [],
}
_RULE = {"count": 10, "support": 0.1, "confidence": 1.0, "lift": 2, "leverage": 0.05, "conviction": None}
_RULES = {"rules": 1, "sort_by": "lift", "top_rules": [{"antecedent": [MARKUP, "tea"], "consequent": ["milk"]} | _RULE]}
_EVIDENCE = [{"column": MARKUP, "level": "same", "bits": 6.0}, {"column": "name", "level": "different", "bits": -4.1}]
LONG = "The Very Long Name Of A Company " * 8
_DEDUPE = {
    "entities": 7,
    "merges_total": 5,
    "merge_columns": ["name", MARKUP, "key"],
    "set_aside": {"key": "row key"},
    "merges": [
        {
            "entity_id": 1234,
            "size": 9,
            "record_ids": [4, 17, 90, 91],
            "records": [
                {"key": "a", MARKUP: "1", "name": MARKUP},
                {"key": "b", MARKUP: None, "name": f"{LONG}Ltd"},
                {"key": "c", MARKUP: None, "name": f"{LONG}Ltd"},
                {"key": "d", MARKUP: "2", "name": f"{LONG}Inc"},
            ],
            "weakest_link": {"record_ids": [17, 90], "probability": 0.62, "evidence": _EVIDENCE},
        },
        {
            "entity_id": 5,
            "size": 2,
            "record_ids": [1, 2],
            "records": [{"key": "e", "name": "Ann"}, {"key": "f", "name": "Ann"}],
            "weakest_link": {"record_ids": [1, 2], "rule": "must match email", "evidence": []},
        },
    ],
    "entity_sizes": [{"size": 1, "entities": 6}, {"size": 2, "entities": 1}],
}
_SIDE = {"row": 4, "values": {"name": MARKUP, MARKUP: "x"}, "found": {"name": 83, MARKUP: 0}}
_LINK = {
    "links": 300,
    "expected_wrong": 2.5,
    "paired_columns": [{"left": "name", "right": MARKUP, "overlap": 0.8}],
    "probabilities": [{"from": n / 10, "to": (n + 1) / 10, "pairs": 30} for n in range(10)],
    "least_certain": [{"probability": 0.58, "left": _SIDE, "right": _SIDE}],
    "near_misses": [],
    "near_misses_total": 0,
}
_RELEASE = {"k": 3, "groups": 2, "loss_per_pair": 3.5, "ambiguous_share": 0.01, "worst_ambiguous_share": 0.02}
_FILE = {"label": MARKUP, "rows": 40_000, "settings": {}, "delay": {"rows": 9, "seconds": None, "column": None}}

#: A name, and its kind and figures.
REPORTS = {
    "learn": ("learn", _LEARNED | _FILE | {"classes": [MARKUP, "up"], "confusion": [[5, 1], [0, 3]]}),
    "regression": ("learn", _REGRESSION | _FILE),
    "rules": ("rules", _RULES | {"baskets": 100}),
    "dedupe": ("dedupe", _DEDUPE),
    "link": ("link", _LINK),
    "anonymize": ("anonymize", _RELEASE | {"method": MARKUP, "crowds": [[3, 6]], "ambiguity": [["none", 6]]}),
}
_DRIFTED = {"input_drift": {MARKUP: "shifted"}, "input_drifts": [{"time": TIME, "column": MARKUP, "cause": "shifted"}]}
_WINDOW = {"windows": 3, "window_start": 0, "window_end": 1, "window_start_at": TIME - 60, "window_end_at": TIME}
_JOBS = {
    "learn": ("learn", _LEARNED | _VERSIONS),
    "regression": ("learn", _REGRESSION | _VERSIONS),
    "classify": ("classify", {"model_version": 16, "model_job": "learn"} | _DRIFTED),
    "rules": ("rules", _RULES | _WINDOW),
    "dedupe": ("dedupe", _DEDUPE | {"stored": 9}),
    "anonymize": ("anonymize", _RELEASE | {"released": 6, "held": 2}),
}


def job(name, rows=500):
    kind, figures = _JOBS[name]
    edges = [("spout", "decode"), ("decode", "tree"), ("tree", "gain"), ("gain", "tree")]
    return {
        "kind": kind,
        "role": "owner",
        "healthy": True,
        "ready": True,
        "problem": None,
        "problems": {},
        "rows_in": rows + 1,
        "rows": rows,
        "dead_letters": 1,
        "lag": None,
        "saved_at": TIME,
        "edges": [{"from": source, "to": target, "rows": rows, "waiting": 7} for source, target in edges],
        "recent_dead_letters": [{"topic": "in", "partition": 0, "offset": 5, "line": 31, "at": TIME, "reason": MARKUP}],
        **figures,
    }


def jobs():
    return {name: job(name) for name in _JOBS}
