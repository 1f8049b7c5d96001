"""Write the five made-up tables that docs/recipes.md uses, into the present folder."""

import csv

import numpy as np

random = np.random.default_rng(0)


def write(name, **columns):
    with open(f"{name}.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def loans(rows=2_000):
    """Risk rises with debt, in some branches, and where no income was stated."""
    debt, branch, unstated = random.gamma(2, 0.2, rows), random.integers(101, 121, rows), random.random(rows) < 0.1
    odds = -4 + 3 * debt + 1.5 * (branch % 3 == 0) + 1.5 * unstated
    income = np.where(unstated, "", random.integers(20, 90, rows) * 1_000)
    outcome = np.where(odds > random.logistic(size=rows), "bad", "good")
    write(
        "loans",
        ref=[f"L{at:05}" for at in range(rows)],
        debt=debt.round(2),
        branch=branch,
        income=income,
        outcome=outcome,
    )


def houses(rows=1_000):
    """Each feature multiplies the price, and so does the noise."""
    area, age, district = random.integers(30, 220, rows), random.integers(90, size=rows), random.integers(3, size=rows)
    price = 150_000 * np.exp(0.008 * area - 0.004 * age + 0.3 * district) * random.gamma(50, 1 / 50, rows)
    write("houses", area=area, age=age, district=np.take(["docks", "market", "park"], district), price=price.round(-2))


def demand(days=70):
    """Two rush hours on working days, and one long afternoon at weekends."""
    hour, working = np.tile(np.arange(24), days), np.repeat(np.arange(days) % 7 < 5, 24)
    peaks = np.where(
        working, np.exp(-((hour - 8) ** 2) / 2) + np.exp(-((hour - 17) ** 2) / 3), np.exp(-((hour - 14) ** 2) / 18) / 2
    )
    warmth = random.normal(15, 5, len(hour))
    rides = random.poisson((2 + 120 * peaks) * np.exp(0.03 * (warmth - 15)))
    write("demand", hour=hour, workingday=working.astype(int), temperature=warmth.round(1), rides=rides)


def messages(rows=800):
    """Junk borrows from a few words of its own."""
    usual, telling = [f"word{at}" for at in range(300)], ["prize", "winner", "urgent", "free", "claim"]
    junk = random.random(rows) < 0.2
    words = [
        [*random.choice(usual, 8), *random.choice(telling, random.poisson(2.5 if each else 0.05))] for each in junk
    ]
    write("messages", note=[" ".join(each) for each in words], label=np.where(junk, "junk", "wanted"))


def genes(rows=120, count=600):
    """Three genes matter. Their levels vary on scales that are a thousandfold apart."""
    standard, scales = random.normal(size=(rows, count)), 10 ** random.uniform(-1, 2, count)
    response = standard[:, [7, 70, 400]] @ [2, -1.5, 1] + random.normal(0, 0.5, rows)
    write(
        "genes",
        **{f"g{at}": (standard[:, at] * scales[at]).round(4) for at in range(count)},
        response=response.round(3),
    )


if __name__ == "__main__":
    for make in loans, houses, demand, messages, genes:
        make()
