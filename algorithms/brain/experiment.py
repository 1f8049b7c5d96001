"""What all experiments share: a seed, a bound on their cost, and traces of a size fit for plotting."""

import threading
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from algorithms.model.catalog import SPECS
from algorithms.model.model import Model
from algorithms.numerics.arrays import Array
from algorithms.numerics.errors import LimitExceeded
from algorithms.numerics.limits import Limits
from algorithms.numerics.options import Options, Seed
from algorithms.numerics.partitions import check_wanted

MAX_POINTS = 500


class Parameters(Options):
    seed: Seed = Field(0, description="Fixes every random choice.")


class Report(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class Lab(NamedTuple):
    """Where an experiment runs: the limits on its models, and a way to call it off."""

    limits: Limits = Limits()
    stop: threading.Event | None = None

    def model(self, **spec: Any) -> Model:
        return Model.create(SPECS.validate_python(spec), self.limits)

    def poll(self) -> None:
        check_wanted(self.stop)


def check_cost(cost: float, most: float, what: str, advice: str) -> None:
    if cost > most:
        raise LimitExceeded(f"This experiment would take {cost:,.0f} {what}, past the limit of {most:,.0f}. {advice}")


def thinned(count: int, most: int = MAX_POINTS) -> Array:
    """Evenly spread indices below `count`, the first and the last among them."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
