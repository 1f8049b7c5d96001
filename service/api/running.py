"""The fits that are running, each with the stage that it last announced."""

import contextlib
from collections.abc import Iterator
from typing import Any

from algorithms.numerics.partitions import Listener


class _Fit:
    def __init__(self, model_id: str) -> None:
        self.model_id = model_id
        self.announce("Waiting for its turn", None)

    def announce(self, stage: str, share: float | None) -> None:
        # One assignment, so that the loop never reads one stage with another's share.
        self.latest = {"stage": stage, "share": None if share is None else min(max(float(share), 0.0), 1.0)}


class RunningFits:
    def __init__(self) -> None:
        self._fits: list[_Fit] = []

    @contextlib.contextmanager
    def one(self, model_id: str) -> Iterator[Listener]:
        self._fits.append(fit := _Fit(model_id))
        try:
            yield fit.announce
        finally:
            self._fits.remove(fit)

    def of(self, model_id: str) -> list[dict[str, Any]]:
        return [fit.latest for fit in self._fits if fit.model_id == model_id]
