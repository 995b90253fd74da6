"""Predict from a job's model in Redis with nothing but `redis` and docs/model-format.md.

python examples/redis_consumer.py redis://127.0.0.1:6379/0 prices '{"demand": 0.4}'

It takes flat events whose numbers and durations are plain numbers, and whose times are ISO 8601 or seconds
since 1970. It raises on others.
"""

import base64
import bisect
import gzip
import json
import math
import re
import struct
import sys
import unicodedata
import zlib
from datetime import UTC, datetime

import redis

MISSING = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "?", "<NA>", "\\N"}
MISSING |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"}
WORD = re.compile("[\u3040-\u9fff]|[0-9a-z\u00c0-\u1fff\ua000-\ud7ff]+|[\U00010000-\U0010ffff]")
ARRAY_TYPES = {"float32": "f", "float64": "d", "int32": "i", "uint8": "B", "bool": "?"}
LARGEST = 3.4028234663852886e38


def load(url, job):
    """The pinned model of a job, or else its latest."""
    client, key = redis.Redis.from_url(url), f"driftmill:{{{job}}}:models"
    pinned, latest = client.hmget(key, "pinned", "latest")
    if not (pinned or latest):
        raise LookupError(f"job {job!r} has no model yet")
    return parse(client.hget(key, b"model:" + (pinned or latest)))


def as_lists(item):
    """An array as nested lists."""
    if item.keys() != {"type", "shape", "data"}:
        return item
    shape = item["shape"]
    cells = list(struct.unpack(f"<{math.prod(shape)}{ARRAY_TYPES[item['type']]}", base64.b64decode(item["data"])))
    for axis in range(len(shape) - 1, 0, -1):
        cells = [cells[row * shape[axis] : (row + 1) * shape[axis]] for row in range(math.prod(shape[:axis]))]
    return cells


def parse(data):
    model = json.loads(gzip.decompress(data), object_hook=as_lists)
    if model["format"] != "driftmill-model" or model["version"] not in (1, 2):
        raise ValueError("not a driftmill model of version 1 or 2")
    if model["version"] == 1:
        model["sources"] = [each | {"kind": "category" if each["nominal"] else "number"} for each in model["columns"]]
    if not model["classes"]:
        return model

    def table(text):
        return list(struct.iter_unpack(f"<{len(model['classes'])}f", base64.b64decode(text)))

    for name in ("slow", "fast", "centres"):
        model[name] = table(model[name])
    model["categories"] = {(each["column"], each["code"]): table(each["weights"])[0] for each in model["categories"]}
    for tree in model["trees"]:
        for node in tree["nodes"]:
            if "left" not in node:
                node["counts"], node["weights"] = table(node["counts"])[0], table(node["weights"])
    return model


def read(cell, source):
    """The values of a cell's columns. NaN is missing."""
    kind, buckets = source["kind"], source.get("buckets", 1)
    text = cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, separators=(",", ":"))
    text = unicodedata.normalize("NFC", text.strip()).replace("\xa0", " ")
    if text in MISSING:
        return [math.nan] * (5 if kind == "time" else buckets)
    if re.fullmatch(r"-?(0|[1-9][0-9]{0,14})\.0+", text):
        text = str(int(float(text)))
    if kind == "category":
        return [zlib.crc32(text.encode())]
    if kind == "words":
        found = {zlib.crc32(word.encode()) % buckets for word in WORD.findall(text.lower())}
        return [float(bucket in found) for bucket in range(buckets)]
    if kind == "time":
        at = datetime.fromtimestamp(float(text), UTC) if isinstance(cell, int | float) else datetime.fromisoformat(text)
        hour = (3600 * at.hour + 60 * at.minute + at.second) / 3600
        return [at.replace(tzinfo=at.tzinfo or UTC).timestamp(), hour, at.isoweekday(), at.day, at.month]
    number = float({"true": 1, "false": 0}.get(text.lower(), text))
    return [number if math.isfinite(number) else math.nan]


def mix(rows, factors):
    """The sum of the rows, each times its factor."""
    return [sum(w * x for w, x in zip(column, factors, strict=True)) for column in zip(*rows, strict=True)]


def softmax(scores):
    powers = [math.exp(score - max(scores)) for score in scores]
    return [power / sum(powers) for power in powers]


def leaf_of(tree, values):
    node = tree["nodes"][0]
    while "left" in node:
        value = values[node["column"]]
        goes_left = value == node["category"] if "category" in node else value <= node["at_most"]
        node = tree["nodes"][node["left"] + (not goes_left)]
    return node


def tree_probabilities(model, values):
    classes = range(len(model["classes"]))
    inputs = [
        min(max((value - column["mean"]) * column["scale"], -5), 5) if abs(value) < 1e150 else 0
        for value, column in zip(values, model["columns"], strict=True)
    ]
    known = [model["categories"][key] for key in enumerate(values) if key in model["categories"]]
    slow, fast = (mix(model[name] + known, [*inputs, 1] + [1] * len(known)) for name in ("slow", "fast"))
    distances = [sum((x - row[k]) ** 2 for x, row in zip([*inputs, 1], model["centres"], strict=True)) for k in classes]
    votes = [
        [math.log(share + 0.2 / len(classes)) for share in softmax(slow)],
        fast,
        [-math.log(distance + 0.01) for distance in distances],
    ]
    for tree in model["trees"]:
        leaf = leaf_of(tree, values)
        votes.append([math.log(count + 0.02) for count in leaf["counts"]])
        votes.append(mix(leaf["weights"], [*(inputs[column] for column in tree["columns"]), 1]))
    return softmax(mix(votes, model["trust"]))


def looked_up(lookup, values):
    """A row for each of the lookup's columns."""
    for entry, column in enumerate(lookup["columns"]):
        value, first, last = values[column], lookup["starts"][entry], lookup["starts"][entry + 1] - 1
        row = bisect.bisect_left(lookup["edges"], value, first, last)
        yield last if math.isnan(value) or (lookup["exact"][entry] and lookup["edges"][row] != value) else row


def single(number):
    return struct.unpack("f", struct.pack("f", min(max(number, -LARGEST), LARGEST)))[0]


def boosted_scores(trees, values):
    inputs = [single(values[column]) for column in trees["numeric"]]
    inputs += [each for row in looked_up(trees["categories"], values) for each in trees["statistics"][row]]
    scores = list(trees["base"])
    for tree, label in enumerate(trees["classes"]):
        node, splits = 0, len(trees["inputs"][tree])
        while node < splits:
            index, missing_right = divmod(trees["inputs"][tree][node], 2)
            right = missing_right if math.isnan(inputs[index]) else inputs[index] > trees["at_most"][tree][node]
            node = trees["children"][tree][node][right]
        scores[label] += trees["leaves"][tree][node - splits]
    return scores


def net_scores(net, values):
    scaled = [(values[column] - net["mean"][at]) * net["scale"][at] for at, column in enumerate(net["numeric"])]
    inputs = [0 if math.isnan(value) else min(max(value, -4), 4) for value in scaled]
    rows = [*range(len(inputs)), *(len(inputs) + row for row in looked_up(net["lookup"], values)), -1]
    sums = mix([net["hidden"][row] for row in rows], inputs + [1] * (len(rows) - len(inputs)))
    outputs = mix(zip(*net["output"], strict=True), [max(each, 0) for each in sums])
    return [base + output for base, output in zip(net["base"], outputs, strict=True)]


def blended(model, values):
    """A probability for each class, or the number and the ends of its interval."""
    if not (blend := model.get("blend")):
        return tree_probabilities(model, values)
    shares, members = blend["shares"], (blend["boosted"], blend["net"])
    padded = [*values, math.nan]  # A column of -1 is missing.
    scores = boosted_scores(members[0], padded), net_scores(members[1], padded)
    if interval := blend["interval"]:
        number = blend["centre"] + blend["spread"] * mix([shares, [0], *scores], blend["weights"])[0]
        at = interval["at"]
        after = bisect.bisect_right(at, number)
        a, b = max(after - 1, 0), min(after, len(at) - 1)
        part = (number - at[a]) / (at[b] - at[a]) if a < b else 0
        below, above = (widths[a] + part * (widths[b] - widths[a]) for widths in (interval["below"], interval["above"]))
        return [number, number - below, number + above]
    said = [tree_probabilities(model, values)]
    for member, own in zip(members, map(softmax, scores), strict=True):
        base = member["base"]
        said.append([own[k] if k < len(base) and base[k] > -1e29 else share for k, share in enumerate(shares)])
    votes = [[math.log(p + 0.002 * share) for p, share in zip(each, shares, strict=True)] for each in said]
    return mix([softmax(mix([list(map(math.log, shares)), *votes], blend["weights"])), shares], [0.995, 0.005])


def answer(model, event):
    """A probability for each of `model["classes"]`, or for regression `[prediction, low, high]`."""
    values = [value for source in model["sources"] for value in read(event.get(source["name"]), source)]
    background = model.get("background")
    if background and values and all(map(math.isnan, values)):
        return background["blank"]
    gaps = list(map(math.isnan, values))
    if not background or not any(gap and always for gap, always in zip(gaps, background["always"], strict=True)):
        return blended(model, values)
    rows = [[row[at] if gap else values[at] for at, gap in enumerate(gaps)] for row in background["values"]]
    answers = [blended(model, row) for row in rows]
    mean = mix(answers, background["weights"])
    if model["classes"]:
        return mean
    number, low, high = mean
    doubt = 1.2816 * math.sqrt(mix([[(each[0] - number) ** 2] for each in answers], background["weights"])[0])
    return [number, number - math.hypot(number - low, doubt), number + math.hypot(high - number, doubt)]


def predict(model, event):
    said = list(answer(model, event))
    if decision := model.get("decision"):
        said[decision["positive"]] = 2 if said[decision["positive"]] >= decision["threshold"] else -1
    return model["classes"][said.index(max(said))] if model["classes"] else said[0]


if __name__ == "__main__":
    url, job, event = sys.argv[1:]
    print(json.dumps(predict(load(url, job), json.loads(event))))
