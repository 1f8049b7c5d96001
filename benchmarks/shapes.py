"""Inputs of shapes that nothing was tuned to, and the scikit-learn and River learners that match each rule."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from river import linear_model, optim, preprocessing
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Perceptron, SGDClassifier, SGDRegressor
from sklearn.preprocessing import StandardScaler

from algorithms.numerics.arrays import Floats
from benchmarks.inputs import gaussian, table_of

SMALL, WIDE, FLOAT32 = "100 × 3", "wide 300 × 2,000", "float32 30k × 30"
CATEGORICAL, ILL = "categorical 30k × 10", "ill-conditioned 30k × 12"
SHAPES = {SMALL: (100, 3), WIDE: (300, 2_000), FLOAT32: (30_000, 30), CATEGORICAL: (30_000, 5), ILL: (30_000, 12)}
HELD_OUT = 200

Predict = Callable[[Floats], Any]


@functools.cache
def tables(shape: str, quick: bool, classify: bool = False) -> tuple[pa.Table, pa.Table]:
    """Rows to train on, and rows held out."""
    rows, width = (
        (min(size, most) for size, most in zip(SHAPES[shape], (300, 400), strict=True)) if quick else SHAPES[shape]
    )
    x, y = gaussian(rows + HELD_OUT, width)
    random, words = np.random.default_rng(1), {}
    if shape == FLOAT32:
        x = x.astype(np.float32)
    elif shape == ILL:
        # Columns that nearly repeat the first, far from the origin, at scales from 0.01 to 10,000.
        x = (100 + x[:, :1] + 1e-4 * x) * np.logspace(-2, 4, width)
    elif shape == CATEGORICAL:
        for levels in 2, 5, 12, 30, 50:
            codes = random.permutation(len(y)) % levels
            words[f"c{levels}"] = np.char.add("level", codes.astype(str))
            y = y + random.normal(size=levels)[codes]
    table = table_of(x, (y > np.median(y)).astype(int) if classify else y)
    for name, column in words.items():
        table = table.add_column(0, name, pa.array(column))
    return table[:rows], table[rows:]


def river(x: Floats, y: Floats, classify: bool) -> Callable[[], Predict]:
    """Work that learns these rows, which are made into dicts beforehand, and returns a predictor."""
    records = [
        (dict(enumerate(row)), bool(target) if classify else target)
        for row, target in zip(x.tolist(), y.tolist(), strict=True)
    ]
    # Its default rate diverges past a hundred columns.
    rate = min(0.01, 0.2 / x.shape[1])

    def learn() -> Predict:
        linear = linear_model.LogisticRegression() if classify else linear_model.LinearRegression(optim.SGD(rate))
        model = preprocessing.StandardScaler() | linear
        for row, target in records:
            model.learn_one(row, target)
        return lambda x: [model.predict_one(dict(enumerate(row))) for row in x.tolist()]

    return learn


def scikit_learn(spec: dict[str, Any], x: Floats, y: Floats) -> Callable[[], Predict]:
    """Work that makes one pass of the spec's textbook rule over standardised rows, and returns a predictor."""
    steps = {"eta0": spec.get("learning_rate"), "learning_rate": "constant", "penalty": None, "shuffle": False}
    make = {
        "linear_regression": lambda: SGDRegressor(**steps),
        "logistic_regression": lambda: SGDClassifier("log_loss", **steps),
        "perceptron": lambda: Perceptron(shuffle=False),
        "svm": lambda: SGDClassifier(alpha=0.01, shuffle=False),
    }.get(spec["algorithm"])

    def learn() -> Predict:
        scaler = StandardScaler()
        z = scaler.fit_transform(x)
        if make is None:
            model = LinearDiscriminantAnalysis("lsqr" if len(x) > x.shape[1] else "svd").fit(z, y)
        else:
            model = make().partial_fit(z, y, **({"classes": spec["classes"]} if "classes" in spec else {}))
        return lambda x: model.predict(scaler.transform(x))

    return learn
