"""How much each term moves the score: its weight times its standard deviation, whatever its units."""

import numpy as np

from algorithms.model.explain.sources import Sources
from algorithms.model.model import Model
from algorithms.numerics import moments
from algorithms.numerics.arrays import Floats
from algorithms.predictors.linear import Linear

_IMAGINED_ROWS = 256


def term_importance(model: Model, predictor: Linear, sent: Floats) -> Floats:
    """The largest over the outputs. `sent` are the weights as they are reported, terms × outputs."""
    state = model.state
    deviation = state.schema.column_moments()[1]
    if state.expansion is None:
        return np.asarray(np.abs(sent).max(axis=1) * deviation)
    width = state.expansion.basis_width
    if state.fitted is not None:
        spreads = [state.fitted.deviation[:width]]
    else:
        sources = Sources(model)
        blocks = [
            block.basis.expand(sources.imagined(_IMAGINED_ROWS, block.inputs)) for block in state.expansion.blocks
        ]
        spreads = [moments.deviation(moments.measure(terms)) for terms in blocks]
    # A basis goes by the terms that it computes: powers as sent are large only where they cancel.
    sizes = np.abs(np.vstack([predictor.weights[:width], sent[width:]])).max(axis=1)
    return np.asarray(sizes * np.concatenate([*spreads, deviation[state.expansion.bypass(len(deviation))]]))
