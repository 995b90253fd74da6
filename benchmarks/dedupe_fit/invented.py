"""Clean tables of people, firms, addresses and things, rich in rows that are alike and yet not the same."""

import functools
import string

import polars as pl
from faker import Faker

from benchmarks.dedupe_fit.faults import spread, with_duplicates
from benchmarks.records import COLOURS, FORMS, GOODS, STREETS, TRADES

LOCALES = ("en_US", "en_US", "en_GB", "de_DE", "fr_FR", "es_ES", "nl_NL", "pl_PL")
MORE_FORMS = (*FORMS, *FORMS.values(), "LLC", "PLC", "S.A.", "N.V.", "AG", "& Co. KG", "Group")


@functools.cache
def _vocabulary(locale):
    fake = Faker(locale)
    fake.seed_instance(0)
    kinds = ("first_name_male", "first_name_female", "last_name", "city", "street_name", "job")
    return {kind: list(dict.fromkeys(getattr(fake, kind)() for _ in range(1500))) for kind in kinds}


class _World:
    def __init__(self, make, rows):
        self.make = make
        words = _vocabulary(make.choice(LOCALES))
        variety = make.maybe(
            0.75, None, int(spread(make, 15, 200))
        )  # Few names give a small table a large one's namesakes.
        self.given = {
            sex: make.zipf(words[f"first_name_{name}"][:variety]) for sex, name in (("M", "male"), ("F", "female"))
        }
        self.family = make.maybe(0.7, make.zipf(words["last_name"][:variety]), make.words(2000))
        self.job, self.street = make.zipf(words["job"][:60]), make.zipf(words["street_name"][: 10 + rows])
        towns = words["city"][: int(spread(make, 1, 600))]
        self.town = make.zipf((town, make.digits(5), make.choice("ABCDEFGH") + "X") for town in towns)

    def home(self):
        make, (city, postcode, state) = self.make, self.town()
        home = {"house": str(make.randint(1, 250)), "street": f"{self.street()} {make.choice(list(STREETS))}"}
        return home | {"city": city, "zip": postcode, "state": state, "phone": f"{make.digits(3)}-555-{make.digits(4)}"}


def _frame(rows, columns):
    """`columns` are the names to keep, or for a joined column its name and parts."""
    table = pl.DataFrame(rows, dict.fromkeys(rows[0], pl.String))
    return table.select(
        name if isinstance(name, str) else pl.concat_str(name[1:], separator=" ", ignore_nulls=True).alias(name[0])
        for name in columns
    ).unique(maintain_order=True)


def _some(make, chances):
    return [name for name, chance in chances.items() if make.random() < chance]


def _address_columns(make):
    if make.random() < 0.25:
        return _some(make, {"city": 0.6})
    street = make.choice((["house", "street"], *[[("address", "house", "street")]] * 3))
    return street + _some(make, {"city": 0.85, "zip": 0.7, "state": 0.4})


def people(make, count):
    """With spouses, twins, sons named after their fathers, and namesakes."""
    world, rows = _World(make, count), []
    relatives, twins, juniors, namesakes = (
        make.maybe(0.6, spread(make, 0.01, top), 0) for top in (0.6, 0.15, 0.1, 0.3)
    )

    def person(family, home, sex=None, given=None, born=None):
        sex = sex or make.choice("MF")
        given = given or world.given[sex]()
        born = born or f"{make.randint(1935, 2005)}-{make.randint(1, 12):02}-{make.randint(1, 28):02}"
        mailbox = make.choice((f"{given}.{family}", given[0] + family + make.digits(2), given + make.digits(3)))
        row = {"first_name": given, "last_name": family, "suffix": None, "sex": sex, "date_of_birth": born} | home
        row |= {"email": f"{mailbox}@{make.choice(('example.com', 'mail.org', 'post.net'))}".lower().replace(" ", "")}
        return row | {"ssn": make.digits(9), "job": world.job(), "age": str(2024 - int(born[:4]))}

    while len(rows) < count:
        rows.append(head := person(family := world.family(), home := world.home()))
        while make.random() < relatives:
            rows.append(person(family, home))
        if make.random() < twins:
            rows.append(person(family, home, born=head["date_of_birth"]))
        if make.random() < juniors:
            head["suffix"] = make.maybe(0.7, "Sr")
            rows.append(person(family, home, head["sex"], head["first_name"]) | {"suffix": make.choice(("Jr", "II"))})
        if make.random() < namesakes:
            rows.append(person(family, world.home(), head["sex"], head["first_name"]))
    names = make.maybe(
        0.5, ["first_name", "last_name", *["suffix"] * bool(juniors)], [("name", "first_name", "last_name", "suffix")]
    )
    chances = {"date_of_birth": 0.65, "sex": 0.4, "email": 0.45, "phone": 0.5, "ssn": 0.2, "job": 0.15, "age": 0.08}
    table, moves = _frame(rows[:count], names + _some(make, chances) + _address_columns(make)), make.maybe(0.4, 0.1, 0)

    def vary(row):
        if make.random() < moves and {"date_of_birth", "email", "ssn"} & set(row):
            home = world.home()
            home["address"] = f"{home['house']} {home['street']}"
            row = {name: home.get(name, cell) for name, cell in row.items()}
        if "first_name" in row and make.random() < moves:
            row = row | {"first_name": row["first_name"][: make.choice((1, 3, 4))]}
        return row

    return table, vary


def firms(make, count):
    """Their copies differ by whole words: the legal form, a trade, a country."""
    world, rows = _World(make, count), []
    sisters, branches = make.maybe(0.5, spread(make, 0.02, 0.3), 0), make.maybe(0.3, spread(make, 0.02, 0.4), 0)
    columns = [make.choice(("company", "name", "organisation", "supplier"))]
    if make.random() < 0.7:
        columns += _address_columns(make) + _some(make, {"phone": 0.5, "sector": 0.3})
    has_sites = len(columns) > 3
    while len(rows) < count:
        own = make.choice((make.word(), make.word(), world.family(), f"{world.family()} & {world.family()}"))
        trades, form = make.sample(TRADES, make.choice((0, 1, 1, 1, 2))), make.choice(MORE_FORMS)
        rows.append({columns[0]: " ".join([own, *trades, form]), "sector": make.choice(TRADES)} | world.home())
        if has_sites and make.random() < sisters:
            rows.append(
                rows[-1] | {columns[0]: f"{make.word()} {make.choice(TRADES)} {form}", "phone": make.digits(10)}
            )
        while has_sites and make.random() < branches:
            rows.append(rows[-1] | world.home())
    table, rate = _frame(rows[:count], columns), make.uniform(0.2, 0.9)

    stock = make.maybe(0.5, ["Holdings", "International", "Europe", "USA"], [make.word() for _ in range(6)])
    wordiness = make.uniform(0.1, 0.6)

    def vary(row):
        name = row[columns[0]]
        if make.random() < rate:
            bare = next((name.removesuffix(form).strip() for form in MORE_FORMS if name.endswith(" " + form)), name)
            ending = make.choice(("", make.choice(MORE_FORMS), make.choice(MORE_FORMS)))
            name = " ".join(
                filter(
                    None,
                    [
                        make.maybe(0.08, "The"),
                        bare,
                        make.maybe(wordiness, make.choice(stock)),
                        ending,
                    ],
                )
            )
        return row | {columns[0]: name}

    return table, vary


def addresses(make, count):
    """Houses next to each other, and flats in one house."""
    world, rows = _World(make, count), []
    run, flats, start = spread(make, 1, 30), make.choice((0, 0.1, 0.5)), make.choice((1, 100, 5000))
    style = make.choice(("{}", "{}", "Apt {}", "Flat {}"))
    while len(rows) < count:
        home, first, step = world.home(), start + make.randint(0, 300), make.choice((1, 2))
        for house in range(first, first + step * (1 + int(make.expovariate(1 / run))), step):
            labels = make.choice(("123456", "123456", "ABCDEF", ("101", "102", "201", "202")))[: make.randint(2, 6)]
            for unit in labels if make.random() < flats else [None]:
                rows.append(home | {"house": str(house), "unit": unit and style.format(unit)})
    street = make.choice(
        (
            [("address", "house", "street"), "unit"],
            [("address", "house", "street", "unit")],
            ["house", "street", "unit"],
        )
    )
    return _frame(rows[:count], street + _some(make, {"city": 0.9, "zip": 0.5, "state": 0.3})), None


def goods(make, count):
    """Ranges whose members differ in one number, letter or colour."""
    rows, brand, line = [], make.words(int(spread(make, 3, 60))), make.words(400)
    ways = make.sample(("size", "model", "colour", "part"), make.randint(1, 3))
    while len(rows) < count:
        maker, series, kind, way = brand(), line(), make.choice(GOODS), make.choice(ways)
        prefix, number = "".join(make.choices(string.ascii_uppercase, k=2)), make.randint(100, 9000)
        price, size, colour = spread(make, 10, 900), make.choice((16, 32, 64)), make.choice(COLOURS)
        for at in range(make.choice((1, 1, 2, 3, 5))):
            details = {"model": f"{prefix}-{number + 10 * at}", "size": f"{size << at}GB", "colour": COLOURS[at]}
            details["part"] = ("", "II", "III", "IV", "5")[at]
            fixed = {"model": f"{prefix}-{number}", "size": f"{size}GB", "colour": colour, "part": ""}
            title = " ".join(filter(None, [maker, series, kind, *((details if w == way else fixed)[w] for w in ways)]))
            cost = price * (1 + 0.2 * at * (way != "colour"))
            rows.append({"title": title, "brand": maker, "category": kind, "price": f"{cost:.2f}"})
    return _frame(rows[:count], ["title", *_some(make, {"brand": 0.5, "category": 0.4, "price": 0.6})]), None


def ledger(make, count):
    """Orders or visits. The same people buy the same things again, and only a date or a number says so."""
    world, days = _World(make, count), [make.day() for _ in range(int(spread(make, 20, 1500)))]
    names = (f"{world.given['F']()} {world.family()}" for _ in range(int(count / spread(make, 1.5, 30)) + 2))
    customer = make.zipf({"customer": name} | world.home() for name in names)
    article = make.zipf(
        (f"{make.word()} {make.choice(GOODS)}", f"{spread(make, 2, 500):.2f}") for _ in range(int(spread(make, 3, 400)))
    )
    clock, rows = make.maybe(0.25, " {}:{:02}", ""), []
    for _ in range(count):
        bought, quantity = dict(zip(("article", "price"), article(), strict=True)), make.choice((1, 1, 2, 3, 5))
        when = make.choice(days) + clock.format(make.randint(8, 19), make.randrange(60))
        rows.append(
            customer() | bought | {"date": when, "quantity": str(quantity), "total": f"{spread(make, 2, 900):.2f}"}
        )
    chances = {"city": 0.5, "phone": 0.2, "article": 0.8, "price": 0.5, "quantity": 0.6, "total": 0.2}
    return _frame(rows, ["customer", "date", *_some(make, chances)]), None


def invented(make, count):
    """A table with `entity`, and in one case out of four no duplicates."""
    kind = make.choice((people, people, people, people, firms, firms, addresses, goods, ledger, ledger))
    table, vary = kind(make, count)
    if make.random() < 0.25:
        return table.with_columns(entity=pl.int_range(pl.len()).cast(pl.String))
    return with_duplicates(make, table, kind in (people, firms), vary)
