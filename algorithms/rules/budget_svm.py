"""The kernel SVM online, on a budget of support vectors: u = b + Σ βᵢK(vᵢ, x).

With n the weight of the rows so far, a row of weight c and sign t shrinks every β by 1 − c·η·λ, and if t·u < 1 joins
the vectors with β = t·step:

- `pegasos`: η = 1/(λn) and step = c·η, which the bias takes too.
- `auto`: η = 1/(λn + mean K(x, x)/η₀), and step = c·η, but never more than brings the row to the margin. λ is 1/n
  unless given.

Past the budget, the vector of least weight is merged with the one that loses least by it (Wang, Crammer and Vucetic,
2012): their weighted mean takes the projection of both.
"""

import math
from typing import Annotated, TypeAlias, cast

import numpy as np

from algorithms.numerics.arrays import Array, Floats, Layout, Matrix, OutMatrix, OutVector, Vector, dense
from algorithms.numerics.compiled import compiled, subroutine
from algorithms.numerics.errors import require
from algorithms.numerics.moments import shares
from algorithms.predictors.kernels import TILE_VALUES, Kernel, KernelExpansion, overflow, squared_norms
from algorithms.rules.classes import more_classes
from algorithms.rules.rule import MAX_SCORE, Batch, Fitted, Rule, State
from algorithms.specs.classifiers import SvmSpec
from algorithms.specs.spec import PEGASOS_L2

_SCALARS = np.dtype([("seen", "f8"), ("mean_size", "f8"), ("gamma", "f8")])
"""The weight of the rows so far, their mean K(x, x), and the kernel's gamma."""
_Scalars: TypeAlias = Annotated[Array, Layout(_SCALARS, 1, writable=True)]
_FIRST_RATE = 0.5
"""η₀: the first steps take a typical row half of the way to the margin."""
_BIAS_SHARE = 0.02
"""Under `auto`, the part of a step that the bias takes: it moves every score, so a whole step would be noise."""
_SETTLED_ROWS = 100
"""After this many rows gamma stays as it is, since the vectors' coefficients depend on it."""


class BudgetSvm(Rule):
    """After a fit with more vectors than `budget`, their number is the budget."""

    def __init__(self, spec: SvmSpec) -> None:
        assert spec.kernel is not None
        self._spec, self._kernel_spec = spec, spec.kernel

    def _kernel(self, default_gamma: float) -> Kernel:
        return Kernel.of(self._kernel_spec, default_gamma)

    def start(self, width: int, outputs: int) -> State:
        return {
            "vectors": np.zeros((0, width)),
            "coefficients": np.zeros((0, outputs)),
            "bias": np.zeros(outputs),
            "scalars": np.array([0.0, 0.0, self._kernel(1 / max(1, width)).gamma]),
        }

    def resume(self, fitted: Fitted) -> State:
        fit = fitted.predictor
        assert isinstance(fit, KernelExpansion)
        vectors = np.array(dense(fit.vectors))
        sizes = fit.kernel.diagonal(squared_norms(vectors))
        return {
            "vectors": vectors,
            "coefficients": fit.coefficients.copy(),
            "bias": fit.bias.copy(),
            "scalars": np.array([fitted.rows, sizes.sum() / max(1, len(sizes)), fit.gamma]),
        }

    def grow(self, state: State, width: int, outputs: int) -> State:
        vectors, coefficients, bias, scalars = (state[name] for name in ("vectors", "coefficients", "bias", "scalars"))
        scalars = scalars.copy()
        named = scalars.view(_SCALARS)[0]
        # A gamma chosen from the first rows' width is chosen again while they prove to be a poor guide.
        if not named["seen"] or (named["seen"] < _SETTLED_ROWS and named["gamma"] * width > 2):
            named["gamma"] = self._kernel(1 / max(1, width)).gamma
        return {
            "vectors": np.pad(vectors, ((0, 0), (0, width - vectors.shape[1]))),
            "coefficients": more_classes(coefficients, outputs, 1.0),
            "bias": more_classes(bias, outputs, 1.0),
            "scalars": scalars,
        }

    def learn(self, state: State, batch: Batch) -> Floats:
        spec, rows, count = self._spec, len(batch.y), len(state["vectors"])
        budget = max(spec.budget, count)
        room = min(budget + 1, count + rows)
        vectors, coefficients = (np.zeros((room, state[name].shape[1])) for name in ("vectors", "coefficients"))
        vectors[:count], coefficients[:count] = state["vectors"], state["coefficients"]
        weight = batch.weight if len(batch.weight) else np.ones(rows)
        scores = np.empty((rows, len(state["bias"])))
        _, degree, coef0 = self._kernel(1.0)
        l2 = spec.penalty or (PEGASOS_L2 if spec.textbook else 0.0)
        step = max(1, TILE_VALUES // max(1, vectors.shape[1]))
        for start in range(0, rows, step):
            span = slice(start, start + step)
            count, failed = _learn_rows(
                dense(batch.x[span]), batch.y[span], weight[span], scores[span],
                vectors, coefficients, state["bias"], state["scalars"].view(_SCALARS),
                np.empty(room), np.empty((1, vectors.shape[1])),
                count, budget, degree, coef0, l2, spec.textbook, spec.bias,
            )  # fmt: skip
            if failed >= 0:
                raise overflow(start + failed)
        state["vectors"], state["coefficients"] = vectors[:count], coefficients[:count]
        return scores

    def predictor(self, state: State) -> KernelExpansion:
        function = self._kernel(float(state["scalars"].view(_SCALARS)["gamma"][0]))
        return KernelExpansion.of(function, state["vectors"], state["coefficients"], state["bias"])

    def size(self, width: int, outputs: int) -> int:
        return 16 * (self._spec.budget + 1) * (width + outputs)

    def size_after(self, start: Fitted | State, width: int, outputs: int) -> int:
        held = start["coefficients"] if isinstance(start, dict) else start.predictor
        count = len(held if isinstance(held, np.ndarray) else cast(KernelExpansion, held).coefficients)
        return max(self.size(width, outputs), 16 * (count + 1) * (width + outputs))

    def check(self, state: State, width: int, outputs: int) -> None:
        count = state["vectors"].shape[:1] if "vectors" in state else ()
        shapes = {"vectors": (*count, width), "coefficients": (*count, outputs), "bias": (outputs,), "scalars": (3,)}
        require(count and {name: array.shape for name, array in state.items()} == shapes, "the rule's state")
        require(all(a.dtype == np.float64 and np.isfinite(a).all() for a in state.values()), "the rule's numbers")
        require(
            (state["scalars"] >= 0).all() and state["scalars"].view(_SCALARS)["gamma"][0] > 0,
            "the rule's counts and gamma",
        )


@subroutine
def _value(a: Floats, i: int, b: Floats, j: int, gamma: float, degree: int, coef0: float) -> float:
    """K(a[i], b[j])."""
    total = 0.0
    if degree:
        for k in range(a.shape[1]):
            total += a[i, k] * b[j, k]
        return float((gamma * total + coef0) ** degree)
    for k in range(a.shape[1]):
        total += (a[i, k] - b[j, k]) ** 2
    return math.exp(-gamma * total)


@subroutine
def _dot(rows: Floats, i: int, j: int) -> float:
    total = 0.0
    for k in range(rows.shape[1]):
        total += rows[i, k] * rows[j, k]
    return total


@subroutine
def _merge(
    vectors: Floats, coefficients: Floats, sizes: Floats, merged: Floats, gamma: float, degree: int, coef0: float
) -> None:
    """Merge two vectors, which leaves the last row free. `sizes` and `merged` are scratch space."""
    count, least, lightest = len(vectors), 0, np.inf
    for i in range(count):
        sizes[i] = _value(vectors, i, vectors, i, gamma, degree, coef0) if degree else 1.0
        mass = sizes[i] * _dot(coefficients, i, i)
        if mass < lightest:
            least, lightest = i, mass
    own = math.sqrt(_dot(coefficients, least, least))
    partner, share, lowest = least, 0.0, np.inf
    for i in range(count):
        other = math.sqrt(_dot(coefficients, i, i))
        size = sizes[least] + sizes[i]
        apart = size - 2 * _value(vectors, least, vectors, i, gamma, degree, coef0)
        # The error is of second order in the distance where the coefficients agree, and of first order otherwise.
        discord = 1 - _dot(coefficients, least, i) / (own * other)
        loss = (other / (own + other)) ** 2 * apart * (apart / size + 4 * discord)
        if i != least and loss < lowest:
            partner, share, lowest = i, own / (own + other), loss
    for k in range(vectors.shape[1]):
        merged[0, k] = vectors[partner, k] + share * (vectors[least, k] - vectors[partner, k])
    size = _value(merged, 0, merged, 0, gamma, degree, coef0)
    from_least = _value(merged, 0, vectors, least, gamma, degree, coef0) / size
    from_partner = _value(merged, 0, vectors, partner, gamma, degree, coef0) / size
    # Vectors far apart have little in common with their mean; then dropping the lighter one loses less.
    kept, alone = 0.0, sizes[partner] * _dot(coefficients, partner, partner)
    for k in range(coefficients.shape[1]):
        kept += size * (from_least * coefficients[least, k] + from_partner * coefficients[partner, k]) ** 2
    shared = 2 * _dot(coefficients, least, partner) * _value(vectors, least, vectors, partner, gamma, degree, coef0)
    if partner != least and kept > alone + shared:
        for k in range(coefficients.shape[1]):
            coefficients[partner, k] = from_least * coefficients[least, k] + from_partner * coefficients[partner, k]
        for k in range(vectors.shape[1]):
            vectors[partner, k] = merged[0, k]
    for k in range(coefficients.shape[1]):
        coefficients[least, k] = coefficients[count - 1, k]
    for k in range(vectors.shape[1]):
        vectors[least, k] = vectors[count - 1, k]


@compiled
def _learn_rows(
    x: Matrix, y: Matrix, weight: Vector, scores: OutMatrix,
    vectors: OutMatrix, coefficients: OutMatrix, bias: OutVector, record: _Scalars,
    sizes: OutVector, merged: OutMatrix,
    count: int, budget: int, degree: int, coef0: float, l2: float, pegasos: bool, biased: bool,
) -> tuple[int, int]:  # fmt: skip
    """Returns the number of vectors, and the row that overflowed or −1."""
    scalars = record[0]
    outputs, gamma = len(bias), scalars.gamma
    for i in range(len(x)):
        for k in range(outputs):
            scores[i, k] = bias[k]
        for j in range(count):
            value = _value(x, i, vectors, j, gamma, degree, coef0)
            for k in range(outputs):
                scores[i, k] += value * coefficients[j, k]
        size = _value(x, i, x, i, gamma, degree, coef0)
        for k in range(outputs):
            if not abs(scores[i, k]) + size < MAX_SCORE:
                return count, i
        if weight[i] == 0:
            continue
        share = shares(scalars.seen, weight[i])[0]
        scalars.seen += weight[i]
        seen = scalars.seen
        scalars.mean_size = max(0.0, scalars.mean_size + (size - scalars.mean_size) * share)
        penalty = l2 * seen if l2 else 1.0
        rate = weight[i] / (penalty if pegasos else penalty + scalars.mean_size / _FIRST_RATE)
        shrink = max(0.0, 1 - rate * penalty / seen)
        for j in range(count):
            for k in range(outputs):
                coefficients[j, k] *= shrink
        bias_share = (1.0 if pegasos else _BIAS_SHARE * scalars.mean_size) if biased else 0.0
        joins = False
        for k in range(outputs):
            sign = 1.0 if y[i, 0] == (k if outputs > 1 else 1) else -1.0
            short = 1 - sign * scores[i, k]
            step = 0.0 if short <= 0 else rate if pegasos else min(rate, short / (size + bias_share))
            coefficients[count, k] = sign * step
            bias[k] += sign * step * bias_share
            joins |= step > 0
        if joins:
            for k in range(x.shape[1]):
                vectors[count, k] = x[i, k]
            count += 1
        if count > budget:
            _merge(vectors, coefficients, sizes, merged, gamma, degree, coef0)
            count -= 1
    return count, -1
