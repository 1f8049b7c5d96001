"""Four floats at a time, in compiled code. `+ - * / ==` and `abs` work by lane, and a float stands for four of it.

Numba puts only long loops on vectors. These are for the short ones, where its checks before a loop cost more than the
loop. They check no bounds. LLVM splits a vector in two on a processor whose registers are narrower.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from algorithms.numerics.compiled import inlined

WIDTH = 4
_VECTOR, _INT = ir.VectorType(ir.DoubleType(), WIDTH), ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_LANES = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _vector(builder: Any, *values: Any) -> Any:
    """From a vector, from one float, or from four."""
    if values[0].type == _VECTOR:
        return values[0]
    vector = _VECTOR(ir.Undefined)
    for lane in range(WIDTH):
        vector = builder.insert_element(vector, values[lane % len(values)], _INT(lane))
    return vector


def _by_lane(function: Any, build: Callable[..., Any]) -> Any:
    """Have compiled calls of `function` on lanes and floats `build` their result from vectors."""

    def typed(*given: Any) -> Any:
        return _LANES if _LANES in given and set(given) <= {_LANES, types.float64} else None

    def lowered(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return build(builder, *(_vector(builder, each) for each in given))

    # Numba reads the count of arguments from the signature of what types them.
    count = build.__code__.co_argcount - 1
    typer = {1: lambda a: typed(a), 2: lambda a, b: typed(a, b), 4: lambda a, b, c, d: typed(a, b, c, d)}[count]
    type_callable(function)(lambda context: typer)
    for choice in range(1, 1 << count):
        lower_builtin(function, *(_Lanes if choice >> at & 1 else types.Float for at in range(count)))(lowered)
    return function


def _abs(builder: Any, a: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(get_or_insert_function(builder.module, kind, "llvm.fabs.v4f64"), [a])


def _equal(builder: Any, a: Any, b: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered("==", a, b), _VECTOR)


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _transposed(builder: Any, a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    def mixed(left: Any, right: Any, *places: int) -> Any:
        return builder.shuffle_vector(left, right, ir.VectorType(_INT, WIDTH)(list(places)))

    pairs = [[mixed(*two, odd, 4 + odd, 2 + odd, 6 + odd) for two in ((a, b), (c, d))] for odd in (0, 1)]
    return [mixed(*pairs[lane % 2], *(lane // 2 * 2 + each for each in (0, 1, 4, 5))) for lane in range(WIDTH)]


def _sums(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    first, second, third, fourth = _transposed(builder, a, b, c, d)
    return builder.fadd(builder.fadd(first, second), builder.fadd(third, fourth))


for _function in operator.add, operator.iadd:
    _by_lane(_function, lambda builder, a, b: builder.fadd(a, b))
_by_lane(operator.sub, lambda builder, a, b: builder.fsub(a, b))
_by_lane(operator.mul, lambda builder, a, b: builder.fmul(a, b))
_by_lane(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_by_lane(operator.eq, _equal)
_by_lane(abs, _abs)
larger = _by_lane(np.maximum, lambda builder, a, b: _if_less(builder, a, b, b, a))
smaller = _by_lane(np.minimum, lambda builder, a, b: _if_less(builder, b, a, b, a))
if_less = _by_lane(inlined(lambda a, b, then, otherwise: then if a < b else otherwise), _if_less)
"""if_less(a, b, then, otherwise), which also takes floats alone."""
sums = _by_lane(lambda: None, _sums)
"""sums(a, b, c, d): the sum of a's lanes in the first lane, that of b's in the second, and so on."""


def _intrinsic(typer: Callable[..., Any]) -> Any:
    return intrinsic(typer)


def address(context: Any, builder: Any, signature: Any, given: Any, vector: Any = _VECTOR, first: int = 0) -> Any:
    """Of the `vector` that an intrinsic's arguments name, from the `first`: an array, and then a place in it."""
    array = context.make_array(signature.args[first])(context, builder, given[first])
    return builder.bitcast(builder.gep(array.data, [given[first + 1]]), vector.as_pointer())


@_intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """From place `at` of a flattened array."""
    return _LANES(array, types.intp), lambda *parts: parts[1].load(address(*parts), align=8)


@_intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        builder.store(given[2], address(context, builder, signature, given), align=8)

    return types.void(array, types.intp, _LANES), build


@_intrinsic
def of(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    return _LANES(*[types.float64] * WIDTH), lambda context, builder, signature, given: _vector(builder, *given)


@_intrinsic
def apart(_: Any, values: Any) -> Any:
    """As a tuple of floats."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        floats = [builder.extract_element(given[0], _INT(lane)) for lane in range(WIDTH)]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(types.float64, WIDTH)(_LANES), build


@_intrinsic
def transposed(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return context.make_tuple(builder, signature.return_type, _transposed(builder, *given))

    return types.UniTuple(_LANES, WIDTH)(*[_LANES] * WIDTH), build
