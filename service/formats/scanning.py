"""Text read many bytes at a time, in compiled code. A loop over single bytes would mispredict the end of every cell."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from algorithms.numerics.compiled import inlined
from algorithms.numerics.lanes import address
from service.formats.lines import Bytes, OutBytes

SPAN = 64
"""The bytes that one mask stands for."""
SLACK = 32
"""The room that `copy` needs past the end of what it writes."""
WORD = 8
_SPACE = ord(" ")
_BYTE = ir.IntType(8)


@intrinsic  # type: ignore[untyped-decorator]
def _whole_mask(_: Any, data: Any, at: Any, first: Any, second: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        span = builder.load(address(context, builder, signature, given, ir.VectorType(_BYTE, SPAN)), align=1)
        found = builder.icmp_unsigned("<=", span, span.type([_SPACE] * SPAN))
        for byte in given[2:]:
            one = builder.insert_element(span.type(ir.Undefined), byte, ir.IntType(32)(0))
            everywhere = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), SPAN)(None))
            found = builder.or_(found, builder.icmp_unsigned("==", span, everywhere))
        return builder.bitcast(found, ir.IntType(SPAN))

    return types.int64(data, types.intp, types.uint8, types.uint8), build


@intrinsic  # type: ignore[untyped-decorator]
def _move(_: Any, data: Any, at: Any, out: Any, to: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, given: Any) -> None:
        source, target = (address(context, builder, signature, given, ir.VectorType(_BYTE, SLACK), at) for at in (0, 2))
        builder.store(builder.load(source, align=1), target, align=1)

    return types.void(data, types.intp, out, types.intp), build


@intrinsic  # type: ignore[untyped-decorator]
def word(_: Any, text: Any, at: Any, size: Any) -> Any:
    """The first `size` of the `WORD` bytes from `at`, as one number. The text must have its `SLACK`."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        whole = ir.IntType(8 * WORD)
        loaded = builder.load(address(context, builder, signature, given, whole), align=1)
        # The first bytes are the lowest, on every processor that numba supports.
        beyond = builder.shl(whole(-1), builder.mul(given[2], whole(8)))
        beyond = builder.select(builder.icmp_signed("<", given[2], whole(WORD)), beyond, whole(0))
        return builder.and_(loaded, builder.not_(beyond))

    return types.int64(text, types.intp, types.intp), build


@intrinsic  # type: ignore[untyped-decorator]
def lowest(_: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""
    return types.int64(types.int64), lambda context, builder, signature, given: builder.cttz(given[0], ir.IntType(1)(1))


@inlined
def marks(data: Bytes, at: int, first: int, second: int) -> int:
    """A bit for each of the `SPAN` bytes from `at` that is `first`, `second`, a space or a control character."""
    mask: int = 0
    if at + SPAN <= len(data):
        mask = _whole_mask(data, at, first, second)
    else:
        for place in range(len(data) - at):
            byte = data[at + place]
            mask |= ((byte <= _SPACE) | (byte == first) | (byte == second)) << place
    return mask


@inlined
def copy(data: Bytes, start: int, stop: int, out: OutBytes, to: int) -> int:
    """Write these bytes from `to` on, and return where they end."""
    if stop - start <= SLACK and start + SLACK <= len(data):
        _move(data, start, out, to)
    else:
        for place in range(stop - start):
            out[np.uint64(to + place)] = data[np.uint64(start + place)]
    return to + stop - start
