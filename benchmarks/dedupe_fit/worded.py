"""Tables whose rows are written afresh each time, so that duplicates share only some of their words."""

import string

import polars as pl

from benchmarks.dedupe_fit.faults import copy_counts, spread, with_noise
from benchmarks.dedupe_fit.invented import firms, people
from benchmarks.records import COLOURS


def _kept(make, words, share):
    return [word for word in words if word and make.random() < share]


def _text(make, words, typos=0.0, disorder=0.0):
    places = [at + make.gauss(0, disorder) for at in range(len(words))]
    ordered = (word for _, word in sorted(zip(places, words, strict=True)))
    return " ".join(make.typo(word) if word.isalpha() and make.random() < typos else word for word in ordered) or None


def _table(make, count, entities, write, columns, copies=None):
    """`write` gives a row from an entity and the number of the copy."""
    rows, copies = [], copies or copy_counts(make, count)
    for number, (entity, further) in enumerate(zip(entities, copies, strict=False)):
        first = make.randrange(2)
        rows += [write(entity, first + copy) | {"entity": str(number)} for copy in range(1 + further)]
        if len(rows) > 1.5 * count:
            break
    return pl.DataFrame(rows, dict.fromkeys(rows[0], pl.String)).select(*columns, "entity")


def listings(make, count):
    """Sellers' titles and blurbs for the members of product ranges."""
    brand, kind, feature = (make.words(int(spread(make, *sizes))) for sizes in ((4, 200), (5, 200), (200, 4000)))
    junk, numbered, ranges = (
        make.words(int(spread(make, 20, 300))),
        make.choice((0, 0.3, 0.7, 0.95)),
        spread(make, 0.1, 2),
    )
    styles = [
        {"keep": make.uniform(0.55, 1), "junk": spread(make, 0.1, 6), "disorder": make.choice((0, 0.5, 1, 4))}
        | {
            "blurb": make.choice((0, 4, 12, 40)),
            "model": make.choice((0.1, 0.6, 0.9, 1)),
            "price": make.choice((0.4, 0.9, 1)),
        }
        | {"dash": make.choice(("", "-", " ")), "brand": make.choice((0.1, 0.9, 1))}
        for _ in range(make.choice((1, 2, 2, 5)))
    ]
    jitter, stock = spread(make, 0.02, 0.35), [junk() for _ in range(12)]

    def entities():
        while True:
            family = {
                "brand": brand(),
                "name": [
                    make.maybe(0.6, make.word(), feature()),
                    *(feature() for _ in range(make.randint(0, 3))),
                    kind(),
                ],
            }
            blurb, price = [feature() for _ in range(40)], spread(make, 10, 900)
            letters = make.maybe(numbered, "".join(make.choices(string.ascii_uppercase, k=make.randint(1, 4))))
            number, way, unit = make.randint(10, 5000), make.randrange(4), make.choice(("GB", " inch", "", "W"))
            silent = make.random() < 0.35  # Only the model number tells the members apart.
            for at in range(1 + int(make.expovariate(1 / ranges))):
                variant = (
                    (f"{(at + 1) * 4}{unit}", str(2005 + at), COLOURS[at % 5], feature())[way]
                    if at < 5
                    else make.word()
                )
                model = letters and (
                    letters,
                    f"{number + at * make.choice((1, 10, 100))}{COLOURS[at % 5][0] * (way == 2)}",
                )
                own = [make.maybe(0.8, word, feature()) for word in blurb]
                yield family | {
                    "variant": None if letters and silent else variant,
                    "model": model,
                    "blurb": own,
                    "price": price * make.uniform(0.7, 1.5),
                }

    def write(entity, copy):
        style = styles[copy % len(styles)]
        model = entity["model"] and style["dash"].join(entity["model"]) + make.maybe(0.1, make.choice("ABX"), "")
        extra = [
            make.maybe(0.5, junk(), make.choice(entity["blurb"]))
            for _ in range(int(make.expovariate(1 / style["junk"])))
        ]
        words = [
            *_kept(make, [entity["brand"]], 0.9),
            entity["name"][0],
            *_kept(make, entity["name"][1:], style["keep"]),
        ]
        words += [*_kept(make, [entity["variant"]], 0.92), *_kept(make, [model], style["model"]), *extra]
        title = _text(make, words, 0.01, style["disorder"])
        blurb = [
            *make.maybe(0.4, [title], []),
            *make.maybe(0.7, [model or ""], []),
            *make.sample(entity["blurb"], style["blurb"]),
            *stock[: style["blurb"] // 4],
        ]
        row = {"title": title, "description": make.maybe(0.8 * bool(style["blurb"]), " ".join(blurb))}
        row |= {"price": make.maybe(style["price"], f"{entity['price'] * make.lognormvariate(0, jitter):.2f}")}
        row |= {"brand": make.maybe(style["brand"], entity["brand"]), "source": f"shop{'abcde'[copy % len(styles)]}"}
        return row | {"model": make.maybe(0.7, model), "category": make.maybe(0.6, entity["name"][-1], kind())}

    chances = {"description": 0.5, "price": 0.55, "brand": 0.35, "source": 0.4, "model": 0.15, "category": 0.2}
    columns = ["title", *(name for name, chance in chances.items() if make.random() < chance)]
    overlap = make.uniform(0.1, 1)
    copies = make.maybe(0.5, [make.random() < overlap for _ in range(count)])
    return _table(make, count, entities(), write, columns, copies)


def collections(make, count):
    """Works with a list of contents, such as discs, recipes or anthologies. Each typist picks the categories."""
    word, label = make.words(int(spread(make, 500, 8000))), make.words(make.choice((8, 40)))
    maker = make.zipf(f"{make.word()} {make.word()}" for _ in range(int(count * spread(make, 0.1, 3)) + 2))
    care, taste, size, reuse = make.uniform(0.75, 1), make.uniform(0.3, 1), make.randint(3, 14), spread(make, 0.02, 0.4)

    def phrase():
        return [word() for _ in range(make.randint(1, 4))]

    def entities():
        while True:
            work = {"by": maker(), "title": phrase(), "label": label(), "year": make.randint(1960, 2020)}
            yield (work := work | {"items": [phrase() for _ in range(size)]})
            if make.random() < reuse:
                yield work | {"title": phrase(), "items": [make.maybe(0.25, item, phrase()) for item in work["items"]]}
            for volume in range(2, 2 + (make.random() < reuse) * make.randint(1, 3)):
                yield work | {"title": [*work["title"], "vol", str(volume)], "items": [phrase() for _ in range(size)]}

    def write(work, _copy):
        numbered, typos = make.random() > care, (1 - care) / 2
        items = [part for at, item in enumerate(work["items"], 1) for part in [*[str(at)] * numbered, *item]]
        title = [work["title"][0], *_kept(make, work["title"][1:], care), *make.maybe(1 - care, phrase(), [])]
        return {
            "title": _text(make, title, typos),
            "author": _text(make, make.maybe(care, work["by"].split(), work["by"].split()[1:]), typos),
            "contents": _text(make, _kept(make, items, (1 + care) / 2), typos),
            "category": make.maybe(taste, work["label"], label()),
            "genre": make.maybe(0.7, make.maybe(taste, work["label"] + "s", word())),
            "year": make.maybe(0.7, str(work["year"] + make.maybe(care, 0, make.randint(1, 9)))),
        }

    columns = ["title", "contents", *_kept(make, ["author", "author", "category", "genre", "year"], 0.65)]
    return _table(make, count, entities(), write, dict.fromkeys(columns))


def institutions(make, count):
    """One cell names a body, with as much of its department and address as the writer cared to give."""
    town, subject = make.words(int(spread(make, 20, 600))), make.words(25)
    country, forms = make.words(12), [make.word() for _ in range(5)]
    detail = make.uniform(0.1, 0.7)

    def entities():
        seen = set()
        while True:
            city, form = town(), make.choice(forms)
            name = make.choice(
                (
                    (form, "of", city),
                    (city, make.choice(forms), form),
                    (make.word(), form),
                    (make.word(), subject(), form),
                )
            )
            if frozenset(name) not in seen:
                seen.add(frozenset(name))
                yield name, [[city], [country()], [make.digits(3), make.word(), "Road"], [make.digits(5)]]

    def write(entity, _copy):
        name, address = entity
        name = [word[:4] if word in forms and make.random() < 0.15 else word for word in name]
        if len(name) > 2 and make.random() < 0.05:
            name = ["".join(word[0] for word in name)]
        unit = make.maybe(detail, [make.choice(("Department of", "Dept.", "School of")), subject(), subject()], [])
        place = [word for at, part in enumerate(address) for word in make.maybe(detail / (1 + at // 2 * 2), part, [])]
        return {header: _text(make, [*unit, *name, *place], 0.015)}

    header, largest = make.choice(("institution", "organisation", "employer", "name")), count * spread(make, 0.01, 0.15)
    copies = make.maybe(0.7, [int(largest / rank**0.6) + make.randint(0, 2) for rank in range(1, count + 1)])
    return _table(make, count, entities(), write, [header], copies)


def occasions(make, count):
    """A row for each payment or filing, with the name typed afresh. The entity is whoever is named."""
    table, vary = make.choice((firms, firms, people))(make, count)
    named = table.columns[: make.choice((1, 1, 2, 3)) + (table.columns[0] == "first_name")]
    typos, largest = spread(make, 0.08, 0.3), count * spread(make, 0.01, 0.2)
    word, colleague = make.words(2000), make.words(4000)

    def entities():
        for row in table.select(named).unique(maintain_order=True).to_dicts():
            yield row, [colleague() for _ in range(make.randint(3, 40))]

    def write(entity, _copy):
        row = make.damage(vary(entity[0]), typos) | {"with": "; ".join(make.sample(entity[1], make.randint(1, 3)))}
        return row | {"subject": " ".join(word() for _ in range(make.randint(3, 14)))}

    copies = make.maybe(0.6, [int(largest / rank) + make.randint(0, 2) for rank in range(1, count + 1)])
    return with_noise(
        make, _table(make, count, entities(), write, named + _kept(make, ["with", "subject"], 0.5), copies)
    )


def worded(make, count):
    return make.choice((listings, listings, listings, collections, collections, institutions, occasions, occasions))(
        make, count
    )
