"""Write the generated files that the README and the walk-throughs use, into the current folder.

python examples/make_samples.py
"""

import random
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from driftmill.models import payment_stream

GIVEN = """Ada Alan Amir Anna Ben Carla Chen Dana David Elena Emil Farah Grace Hugo Ines Ivan Jonas Julia Kofi Laura Leo
Maria Mark Mei Nadia Noah Olga Omar Paul Priya Rosa Sam Sofia Tariq Tom Uma Vera Yusuf Zoe"""
FAMILY_STARTS = "Ash Black Brad Brook Clay Craw Fair Green Hart Haw Kings Lang Mar Nor Pem Red Stan Thorn Whit Wood"
FAMILY_ENDS = "by den field ford ham ley man more ton well wick worth"
TOWNS = "Bath Derby Exeter Hull Leeds Luton Norwich Oxford Poole York"
GOODS = """Teapot,Tea cup,Saucer,Cake stand,Cake slice,Candle,Candle holder,Gift wrap,Ribbon,Lunch box,Water bottle,
Doormat,Photo frame,Apron,Egg timer,Notebook,Pencil set,Plant pot,Seed kit,Wall clock"""
BOUGHT_WITH = {"Tea cup": "Saucer", "Cake stand": "Cake slice", "Candle holder": "Candle", "Gift wrap": "Ribbon"}


def people(rng, count):
    def family():
        return rng.choice(FAMILY_STARTS.split()) + rng.choice(FAMILY_ENDS.split())

    return [
        {
            "first_name": rng.choice(GIVEN.split()),
            "last_name": family(),
            "born": str(date(1945, 1, 1) + timedelta(rng.randrange(22_000))),
            "street": f"{rng.randint(1, 180)} {family()} {rng.choice(['Street', 'Road', 'Avenue'])}",
            "town": rng.choice(TOWNS.split()),
            "phone": f"07{rng.randrange(10**9):09}",
            "person": number,
        }
        for number in range(count)
    ]


def entered_again(rng, person):
    """With typos, blanks and abbreviations, and now and then after a move."""
    row = person | {"street": person["street"].replace("Street", "St").replace("Road", "Rd")}
    if rng.random() < 0.15:
        (other,) = people(rng, 1)
        row |= {field: other[field] for field in ("street", "town", "phone")}
    for field in ("first_name", "last_name", "street"):
        if rng.random() < 0.2:
            at = rng.randrange(1, len(row[field]))
            row[field] = row[field][:at] + row[field][at + 1 :]
    return row | {field: None for field in ("born", "phone") if rng.random() < 0.25}


def customer_tables():
    """1,000 people in 1,300 rows, and a list of 400 that has 300 of them. `person` says who each row is."""
    rng = random.Random(0)
    everyone = people(rng, 1100)
    customers = everyone[:1000] + [entered_again(rng, person) for person in rng.choices(everyone[:1000], k=300)]
    members = [entered_again(rng, person) for person in everyone[700:]]
    rng.shuffle(customers)
    rng.shuffle(members)
    return pl.DataFrame(customers), pl.DataFrame(members).select(
        "person",
        Mobile="phone",
        Member=pl.format("{}, {}", "last_name", "first_name"),
        Address=pl.format("{}, {}", "street", "town"),
        Birthday="born",
    )


def sales(rng):
    """A row for each invoice and product. Invoices that start with C are returns."""
    codes = {name.strip(): 22_000 + 37 * place for place, name in enumerate(GOODS.split(","))}
    rows = []
    for invoice in range(540_000, 543_000):
        goods = rng.sample(list(codes), rng.randint(1, 3))
        goods += [BOUGHT_WITH[name] for name in goods if name in BOUGHT_WITH and rng.random() < 0.75]
        prefix, sign = ("C", -1) if rng.random() < 0.04 else ("", 1)
        rows += [(f"{prefix}{invoice}", codes[name], name, sign * rng.randint(1, 6)) for name in dict.fromkeys(goods)]
    return pl.DataFrame(rows, ["InvoiceNo", "StockCode", "Description", "Quantity"], orient="row")


def cohort(rng):
    ancestor = rng.choices("ACGT", k=200)
    sequences = ("".join(rng.choice("ACGT") if rng.random() < 0.01 else base for base in ancestor) for _ in range(20))
    return "".join(f">donor{number}\n{sequence}\n" for number, sequence in enumerate(sequences))


if __name__ == "__main__":
    customers, members = customer_tables()
    payments = payment_stream(24_200).drop("id", "known_at")
    files = {
        "payments.csv": payments.head(24_000).write_csv(),
        "today.csv": payments.tail(200).drop("fraud").write_csv(),
        "customers.csv": customers.drop("person").write_csv(),
        "members.csv": members.drop("person").write_csv(),
        "sales.csv": sales(random.Random(0)).write_csv(separator=";"),
        "cohort.fasta": cohort(random.Random(0)),
    }
    if taken := [name for name in files if Path(name).exists()]:
        raise SystemExit(f"{', '.join(taken)}: already there, so nothing was written")
    for name, text in files.items():
        Path(name).write_text(text)
    print("Wrote", ", ".join(files))
