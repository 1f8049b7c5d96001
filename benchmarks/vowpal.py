"""Vowpal Wabbit on a local file, at its fastest."""

import functools
import math
import time
from pathlib import Path

import vowpalwabbit

NAME = "Vowpal Wabbit"


@functools.cache
def rate(file: Path, bits: int = 18, loss: str = "squared") -> tuple[float, float]:
    """Rows a second at the best length of the queue between its parser and learner, and the progressive loss."""
    options = ["--quiet", "--data", str(file), "--bit_precision", str(bits), "--loss_function", loss]
    best = math.inf
    for queue in 256, 1_024, 8_192:
        start = time.perf_counter()
        workspace = vowpalwabbit.Workspace(arg_list=[*options, "--example_queue_limit", str(queue)])
        best = min(best, time.perf_counter() - start)
        rows, total = workspace.get_weighted_examples(), workspace.get_sum_loss()
        workspace.finish()
    return rows / best, total / rows
