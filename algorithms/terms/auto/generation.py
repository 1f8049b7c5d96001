"""One growth of the `auto` basis. It has a term for each output, which is a whole score:

    term = bias + line(x) + radial(u) + cells(u)

The columns stay terms beside it, so that a rule can follow change between two growths.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from algorithms.numerics.arrays import Floats, Terms
from algorithms.numerics.errors import require
from algorithms.terms.auto import inputs as reading
from algorithms.terms.auto.cells import Cells
from algorithms.terms.auto.inputs import Inputs, Line
from algorithms.terms.auto.radial import Radial
from algorithms.terms.bases.basis import Basis, BasisOptions
from algorithms.terms.bases.checks import check_finite, check_floats

_MOST_LOG_NOISE = 7.0
"""Noise counts as no more than about a thousand times its usual level, and no less than a thousandth."""


class Noise(Cells):
    """The log of the noise at a row over its usual level: cells on u and the first score."""

    ratios: Floats
    """At even levels from 0 to 1: that quantile of |error| / noise, over the same quantile of |error|."""


class Generation(Basis, tag="auto"):
    beside = True

    rows: int
    """How many the model had learned when this was grown."""
    inputs: Inputs
    bias: Floats
    line: Line
    radial: Radial | None = None
    cells: Cells | None = None
    noise: Noise | None = None
    errors: Floats | None = None
    """For a regression: even quantiles × outputs of the held-out errors, each divided by its `noise_at`."""

    @property
    def width(self) -> int:
        return len(self.bias)

    def work(self, inputs: int) -> int:
        radial = 0 if self.radial is None else self.radial.centres.size + self.radial.weights.size
        cells = 0 if self.cells is None else self.cells.tests.size + self.width * len(self.cells.tests)
        return (radial + cells) // self.width + len(self.inputs.low)

    def expand(self, x: Terms) -> Floats:
        return self._scores(*reading.read(self.inputs, self.line, x))

    def noise_at(self, x: Terms) -> Floats:
        """Rows × 1: the noise at each row over its usual level."""
        logs = np.zeros((x.shape[0], 1))
        if self.noise is not None:
            u, line = reading.read(self.inputs, self.line, x)
            self.noise.add_to(logs, np.hstack([u, self._scores(u, line)[:, :1]]))
        return np.asarray(np.exp(np.clip(logs, -_MOST_LOG_NOISE, _MOST_LOG_NOISE)))

    def widening(self, x: Terms, level: float) -> Floats:
        """Rows × 1: what turns an interval that holds over all the rows into one that holds at each."""
        ratios = np.ones(1) if self.noise is None else self.noise.ratios
        return self.noise_at(x) * float(np.interp(level, np.linspace(0, 1, len(ratios)), ratios))

    def names(self, inputs: Sequence[str]) -> list[str]:
        name = f"auto@{self.rows}"
        return [name] if self.width == 1 else [f"{name}.{k}" for k in range(1, self.width + 1)]

    def check(self, inputs: int) -> None:
        count, outputs = self.inputs.low.size, self.bias.size
        require(outputs, "the basis' outputs")
        check_finite("the basis' bias", self.bias, (outputs,))
        reading.check(self.inputs, self.line, inputs, outputs)
        for part in (self.radial, self.cells):
            if part is not None:
                part.check(count, outputs)
        if self.errors is not None:
            check_finite("the held-out errors", self.errors, (max(1, len(self.errors)), outputs))
        if self.noise is not None:
            check_floats("the noise", self.noise.ratios, (self.noise.ratios.size,), 0.0)
            self.noise.check(count + 1, 1)

    def _scores(self, u: Floats, line: Floats) -> Floats:
        line += self.bias
        for part in (self.radial, self.cells):
            if part is not None:
                part.add_to(line, u)
        return line


class AutoOptions(BasisOptions):
    """Terms grown from the rows and their targets: a line, a smooth surface and boosted cells. Nothing to tune."""

    grown = True

    type: Literal["auto"]

    def width(self, inputs: int, rows: int) -> int:
        return 1
