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
from typing import NamedTuple, cast

import numpy as np

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector, dense
from algorithms.numerics.compiled import compiled, inlined
from algorithms.numerics.errors import require
from algorithms.numerics.moments import shares
from algorithms.predictors.kernels import TILE_VALUES, Kernel, KernelExpansion, overflow, squared_norms
from algorithms.rules.classes import more_classes
from algorithms.rules.rule import MAX_SCORE, Batch, Fitted, Rule, Shapes, State, floats_in
from algorithms.rules.vectors import add_scaled, dot, scale_into
from algorithms.specs.classifiers import SvmSpec
from algorithms.specs.spec import PEGASOS_L2

_SCALARS = np.dtype([("seen", "f8"), ("mean_size", "f8"), ("gamma", "f8")])
"""The weight of the rows so far, their mean K(x, x), and the kernel's gamma."""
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

    def shapes(self, width: int, outputs: int, count: int = 0) -> Shapes:
        return {
            "vectors": (count, width),
            "coefficients": (count, outputs),
            "bias": (outputs,),
            "scalars": (floats_in(_SCALARS),),
        }

    def start(self, width: int, outputs: int) -> State:
        return self.grow(super().start(width, outputs), width, outputs)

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
            named["gamma"] = self._kernel_spec.gamma or 1 / max(1, width)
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
        kernel, l2 = self._kernel_of(state), spec.penalty or (PEGASOS_L2 if spec.textbook else 0.0)
        machine = _Machine(vectors, coefficients, state["bias"], np.empty(room), np.empty(vectors.shape[1]))
        step = max(1, TILE_VALUES // max(1, vectors.shape[1]))
        for start in range(0, rows, step):
            span = slice(start, start + step)
            some = dense(batch.x[span]), batch.y[span], weight[span], scores[span]
            count, failed = _learn(
                *some, machine, state["scalars"], kernel, count, budget, l2, spec.textbook, spec.bias
            )
            if failed >= 0:
                raise overflow(start + failed)
        state["vectors"], state["coefficients"] = vectors[:count], coefficients[:count]
        return scores

    def predictor(self, state: State) -> KernelExpansion:
        return KernelExpansion.of(self._kernel_of(state), state["vectors"], state["coefficients"], state["bias"])

    def size(self, width: int, outputs: int) -> int:
        return 16 * (self._spec.budget + 1) * (width + outputs)

    def size_after(self, start: Fitted | State, width: int, outputs: int) -> int:
        held = start["coefficients"] if isinstance(start, dict) else start.predictor
        count = len(held if isinstance(held, np.ndarray) else cast(KernelExpansion, held).coefficients)
        return max(self.size(width, outputs), 16 * (count + 1) * (width + outputs))

    def check(self, state: State, width: int, outputs: int) -> None:
        shapes = self.shapes(width, outputs, len(state["vectors"]) if np.ndim(state.get("vectors", 0)) else 0)
        require({name: array.shape for name, array in state.items()} == shapes, "the rule's state")
        require(all(a.dtype == np.float64 and np.isfinite(a).all() for a in state.values()), "the rule's numbers")
        require((state["scalars"] >= 0).all() and _gamma(state) > 0, "the rule's counts and gamma")

    def _kernel_of(self, state: State) -> Kernel:
        return Kernel.of(self._kernel_spec, _gamma(state))


def _gamma(state: State) -> float:
    return float(state["scalars"].view(_SCALARS)["gamma"][0])


class _Machine(NamedTuple):
    """With room for one vector past the budget."""

    vectors: OutMatrix
    coefficients: OutMatrix
    bias: OutVector
    sizes: OutVector
    merged: OutVector
    """Room for `_merge`: each vector's K(v, v), and the mean of two."""


@inlined.reordered
def _value(kernel: Kernel, a: Floats, b: Floats) -> float:
    """K(a, b)."""
    if kernel.degree:
        return float((kernel.gamma * dot(a, b) + kernel.coef0) ** kernel.degree)
    total = 0.0
    for k in range(len(a)):
        total += (a[k] - b[k]) ** 2
    return math.exp(-kernel.gamma * total)


@inlined.reordered
def _merge(machine: _Machine, kernel: Kernel) -> None:
    """Merge two vectors, which leaves the last row free."""
    vectors, coefficients, _bias, sizes, merged = machine
    least, lightest = 0, np.inf
    for i in range(len(vectors)):
        sizes[i] = _value(kernel, vectors[i], vectors[i]) if kernel.degree else 1.0
        mass = sizes[i] * dot(coefficients[i], coefficients[i])
        if mass < lightest:
            least, lightest = i, mass
    # Vector a has the coefficients α, and its partner b has β.
    a, alpha = vectors[least], coefficients[least]
    own, partner, share, lowest = math.sqrt(dot(alpha, alpha)), least, 0.0, np.inf
    for i in range(len(vectors)):
        other, size = math.sqrt(dot(coefficients[i], coefficients[i])), sizes[least] + sizes[i]
        apart = size - 2 * _value(kernel, a, vectors[i])
        # The error is of second order in the distance where the coefficients agree, and of first order otherwise.
        discord = 1 - dot(alpha, coefficients[i]) / (own * other)
        loss = (other / (own + other)) ** 2 * apart * (apart / size + 4 * discord)
        if i != least and loss < lowest:
            partner, share, lowest = i, own / (own + other), loss
    b, beta = vectors[partner], coefficients[partner]
    for k in range(len(merged)):
        merged[k] = b[k] + share * (a[k] - b[k])
    size = _value(kernel, merged, merged)
    from_a, from_b = _value(kernel, merged, a) / size, _value(kernel, merged, b) / size
    # Vectors far apart have little in common with their mean; then dropping the lighter one loses less.
    kept = size * ((from_a * own) ** 2 + 2 * from_a * from_b * dot(alpha, beta) + from_b**2 * dot(beta, beta))
    if partner != least and kept > sizes[partner] * dot(beta, beta) + 2 * dot(alpha, beta) * _value(kernel, a, b):
        scale_into(beta, from_b, beta)
        add_scaled(beta, from_a, alpha)
        scale_into(b, 1.0, merged)
    scale_into(alpha, 1.0, coefficients[-1])
    scale_into(a, 1.0, vectors[-1])


@compiled
def _learn(
    x: Matrix, y: Matrix, weight: Vector, scores: OutMatrix, machine: _Machine, record: OutVector, kernel: Kernel,
    count: int, budget: int, l2: float, pegasos: bool, biased: bool,
) -> tuple[int, int]:  # fmt: skip
    """Returns the number of vectors, and the row that overflowed or −1."""
    vectors, coefficients, bias = machine.vectors, machine.coefficients, machine.bias
    scalars, outputs = record.view(_SCALARS)[0], len(bias)
    for i in range(len(x)):
        scale_into(scores[i], 1.0, bias)
        for j in range(count):
            add_scaled(scores[i], _value(kernel, x[i], vectors[j]), coefficients[j])
        size = _value(kernel, x[i], x[i])
        for k in range(outputs):
            if not abs(scores[i, k]) + size < MAX_SCORE:
                return count, i
        if weight[i] == 0:
            continue
        share = shares(scalars.seen, weight[i])[0]
        scalars.seen += weight[i]
        scalars.mean_size = max(0.0, scalars.mean_size + (size - scalars.mean_size) * share)
        penalty = l2 * scalars.seen if l2 else 1.0
        rate = weight[i] / (penalty if pegasos else penalty + scalars.mean_size / _FIRST_RATE)
        for j in range(count):
            scale_into(coefficients[j], max(0.0, 1 - rate * penalty / scalars.seen), coefficients[j])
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
            scale_into(vectors[count], 1.0, x[i])
            count += 1
        if count > budget:
            _merge(machine, kernel)
            count -= 1
    return count, -1
