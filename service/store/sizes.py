"""The memory that a model takes. Its stored bytes are no guide: one row may widen it by megabytes."""

import gc
import math
import sys
from collections.abc import Hashable
from itertools import chain, islice

import numpy as np

from algorithms.model.config import Config
from service.store.recovery import Head

_SAMPLE = 16
_DEPTH = 24
"""Only the chain of versions that a writer is adding goes deeper."""


def shape(head: Head) -> Hashable:
    """What changes whenever the size may have changed much. Measuring is slow, so models of one shape share it."""
    if head.record is None:
        return 0
    model, state = head.record.model, head.record.model.state
    # Sizes count in steps of about a fifth.
    held = 0 if state.online is None else model.config.rule.size(state.width(), state.outputs)
    held += state.fleet.lines.pool.nbytes * state.fleet.keys.size if state.fleet else 0
    counts = (
        head.snapshot_bytes,
        held,
        state.width(),
        len(state.schema.features),
        state.size,
        state.rows * bool(state.kept),
        sum(each.config.rule.size(each.state.width(), each.state.outputs) for each in head.record.models()[1:]),
    )
    return *(int(4 * math.log2(1 + count)) for count in counts), model.spec.rule, state.warm_up is None


def measure(value: object, seen: set[int] | None = None, depth: int = 0) -> int:
    """The bytes of an object and of all that it holds. A long list or dict is judged by its first members."""
    seen = set() if seen is None else seen
    # Models of one spec share their `Config`.
    if id(value) in seen or callable(value) or isinstance(value, Config) or depth > _DEPTH:
        return 0
    seen.add(id(value))
    scale = 1.0
    if isinstance(value, np.ndarray):
        parts: list[object] = [value.base]
    elif isinstance(value, list | tuple | dict):
        scale = max(len(value) / _SAMPLE, 1.0)
        members = chain.from_iterable(islice(value.items(), _SAMPLE)) if isinstance(value, dict) else value[:_SAMPLE]
        parts = list(members)
    else:
        parts = gc.get_referents(value)
    return sys.getsizeof(value) + int(scale * sum([measure(part, seen, depth + 1) for part in parts]))
