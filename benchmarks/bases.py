"""Each basis' expansion, beside scikit-learn's where it has one. Both sides run on one thread."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import sklearn
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

from algorithms.numerics.arrays import Floats
from algorithms.terms.bases.basis import context_of
from algorithms.terms.bases.catalog import BASES
from benchmarks.harness import Result, best_time

Expansion = Callable[[Floats], Any]

CASES: list[tuple[str, int, dict[str, Any]]] = [
    ("polynomial", 1, {"degree": 10}),
    ("polynomial", 10, {"degree": 3}),
    ("rbf", 2, {"centers": 100, "scale": 1.0}),
    ("rbf", 50, {"centers": 200, "scale": 10.0}),
    ("fourier", 4, {"order": 8, "period": 7.0}),
    ("random", 20, {"units": 256}),
    ("granule", 6, {"cells": 1_000}),
    ("cmac", 6, {}),
    ("time", 1, {"count": 40}),
]
BLOCK_VALUES = 1 << 20


def run(quick: bool) -> Iterator[Result]:
    with threadpool_limits(1), sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for kind, inputs, options in CASES:
            x = np.random.default_rng(0).normal(size=(500 if quick else 200_000, inputs))
            basis = BASES[kind].model_validate({"type": kind, **options}).build(context_of(x[:4_096], as_sent=True))
            peer_name, peers = _peers(kind, basis, x)
            ours = basis.expand(x[:200])
            note = f"largest difference {max(abs(ours - peer(x[:200])).max() for peer in peers):.0e}" if peers else ""
            for label, rows, step in ("blocks", x, BLOCK_VALUES // basis.active), ("one row", x[: len(x) // 100], 1):
                yield Result(
                    f"{kind}, {inputs} inputs to {basis.width} terms, {label}",
                    "rows/s",
                    _rate(basis.expand, rows, step),
                    max((_rate(peer, rows, step) for peer in peers), default=None),
                    peer_name,
                    "2x" if peers else "",
                    note=note,
                )


def _peers(kind: str, basis: Any, x: Floats) -> tuple[str, list[Expansion]]:
    """The ways in which scikit-learn makes the same terms; the fastest counts."""
    if kind == "polynomial":
        features = [PolynomialFeatures(basis.degree, include_bias=False, order=order).fit(x) for order in "CF"]
        return "scikit-learn PolynomialFeatures", [feature.transform for feature in features]
    if kind == "rbf":
        return "scikit-learn rbf_kernel", [lambda rows: rbf_kernel(rows, basis.centers, gamma=basis.scale[0] ** -2)]
    return "", []


def _rate(expand: Expansion, x: Floats, step: int) -> float:
    def work() -> None:
        for start in range(0, len(x), step):
            expand(x[start : start + step])

    return len(x) / best_time(work)[0]
