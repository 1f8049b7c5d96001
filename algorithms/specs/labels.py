"""The part of a spec that says what becomes of a prediction whose label never comes."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from algorithms.data.options import ClassLabel
from algorithms.data.rows import Label, spell
from algorithms.numerics.errors import RowError
from algorithms.numerics.options import Number, Options
from algorithms.objectives.family import Family

LONGEST_WINDOW = 10 * 366 * 86_400


class LabelWindow(Options):
    """Each remembered prediction is learned when its window ends, with its label or else the default."""

    window: float = Field(gt=0, le=LONGEST_WINDOW, description="Seconds from the prediction.")
    default: ClassLabel | Annotated[list[Number], Field(min_length=1)] = Field(
        description="The target of a row whose label has not come by then."
    )

    def check(self, family: Family, classes: Sequence[Label] | None) -> None:
        """Raise `ValueError` unless the default is a target for this model."""
        default = self.default
        if family.classifies:
            if isinstance(default, list) or (classes and spell(default) not in map(spell, classes)):
                raise ValueError("`labels.default` must be one of the model's classes")
            return
        if isinstance(default, str):
            raise ValueError("`labels.default` must be a number, or a list with one for each output")
        try:
            family.check_targets(np.array(default, float, ndmin=2))
        except RowError as error:
            raise ValueError(f"`labels.default` cannot be learned: {error.detail}") from None
