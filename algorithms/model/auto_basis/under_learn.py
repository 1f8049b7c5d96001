"""The `auto` basis under `learn`. At row counts fixed in advance, a new generation is grown from the kept rows.

Up to two earlier generations stay beside it, if they earn a share on the rows that came after them. So what a long
`fit` or older rows taught lasts for as long as it is true. The rule then starts again from those shares, and follows
change until the next growth. After an abrupt change the older rows are dropped, and growths come as often as in a new
stream.
"""

import numpy as np
from msgspec.structs import replace

from algorithms.model.auto_basis import under_fit
from algorithms.model.auto_basis.latest import MAX_ROWS, REVIEW_ROWS, KeptRows, next_review
from algorithms.model.config import Config
from algorithms.model.state import ModelState
from algorithms.numerics import moments
from algorithms.numerics.arrays import Array, Floats, dense
from algorithms.numerics.errors import RowError
from algorithms.objectives.family import Family
from algorithms.objectives.losses import losses
from algorithms.predictors.linear import Linear
from algorithms.rules.online_state import OnlineState
from algorithms.rules.rule import Batch, Fitted
from algorithms.solvers.boosting.boost import Pace
from algorithms.solvers.boosting.grow import Effort
from algorithms.solvers.boosting.mixing import best_shares, mixed
from algorithms.solvers.boosting.surface import Size
from algorithms.solvers.design import Block
from algorithms.terms.expansion import BasisBlock, Expansion

MAX_GENERATIONS = 3
_LEAST_SHARE = 0.05
_NEW = 0.7
"""The new generation's share until the rows say otherwise. It has seen the most."""
_EARLY_ROWS, _EARLY_RISE, _LATER_RISE, MAX_WAIT = 2_048, 0.2, 0.45, MAX_ROWS // 2
"""A growth is due once the rows since the last change have risen by a share. Later ones cost more, and gain less."""
_STEADY, _STEADY_WAIT = 1.05, 4 * MAX_WAIT
"""Once the kept rows stop rising, a growth can only catch up with change. It waits longer while the loss stays within
this many times what the last one expected."""
_WILD, _GLITCH_ROWS = 50.0, 32
"""A target is wild at this many times the distance from the median within which nine in ten lie."""
_WORSE = 2.0
"""A loss that stays at this many times the usual one means that the older rows no longer hold."""
_EFFORT = Effort((Size(3_000, 160), Size(8_192, 256)), Pace(6, 0.2, 400))
"""Less than a fit's: it is spent again and again, and the generations average one another."""
_RUNS = 8
"""Rows are held out in this many runs. Neighbours in a stream are alike, so single rows would be too easy.
The latest run is always among them: only there is nothing known of what follows, as it will be in use."""
_FOLDS = ((1_000, 4), (4_000, 2), (np.inf, 1))
"""Below so many rows, so many of the four parts are held out in turn."""
_HALF_LIFE = MAX_ROWS / 2
_REPLAYED_ROWS = 2_048
"""Several of the rule's horizons, which is what it needs to trust a change."""
_SURE_ROWS = 1_024
"""The rule resumes as sure as the rows that chose the shares allow, or these many: with fewer it would chase noise."""
_MEASURED_ROWS = 1_024


def cuts(state: ModelState, count: int) -> list[int]:
    """The rows of a block before which the basis may be grown."""
    found: list[int] = []
    review = state.next_review
    while review < state.rows + count:
        found.append(int(review) - state.rows)
        review = next_review(int(review))
    return found


def follow(config: Config, state: ModelState, rows: Block, row_losses: Floats) -> None:
    """Keep rows that have just been learned and counted, and grow the basis if it is due."""
    assert state.kept is not None
    kept = state.kept = state.kept.added(rows, row_losses, state.schema)
    if state.rows != next_review(state.rows - 1):
        return
    if _has_changed(kept.losses()):
        kept = KeptRows(kept.grown, state.rows - REVIEW_ROWS, kept.latest(REVIEW_ROWS))
    elif not _is_due(kept, state.rows):
        return
    state.kept = replace(kept, grown=state.rows)
    block = kept.block(state.schema)
    assert block.weight is not None
    usable = block.weight > 0
    if state.classes is None:
        usable &= ~_glitch(block.y)
    ages = np.flatnonzero(usable[::-1])[::-1]
    if len(ages) >= _RUNS and block.x.shape[1] and (state.classes is None or state.size > 1):
        _regrow(config, state, block.take(len(block.y) - 1 - ages), ages)


def _is_due(kept: KeptRows, rows: int) -> bool:
    waited, seen = rows - kept.grown, kept.grown - kept.changed
    if waited < min(seen * (_EARLY_RISE if seen < _EARLY_ROWS else _LATER_RISE), MAX_WAIT):
        return False
    return seen < MAX_ROWS or waited >= _STEADY_WAIT or kept.losses()[-MAX_WAIT:].mean() > _STEADY * kept.expected


def _has_changed(row_losses: Floats) -> bool:
    """Whether each quarter of the latest rows was predicted far worse than usual, and than almost any before."""
    size = REVIEW_ROWS // 4
    means = row_losses[len(row_losses) % size :].reshape(-1, size).mean(axis=1)
    # The change may have come in the period before, so that one is no witness.
    earlier, latest = means[:-8], means[-4:]
    return len(earlier) >= 4 and bool(latest.min() > max(_WORSE * np.median(earlier), np.quantile(earlier, 0.9)))


def _glitch(y: Floats) -> Array:
    """By row: whether its target is far beyond the rest, in the only short run of such rows. Any that recur count."""
    distances = np.abs(y - np.median(y, axis=0))
    usual = np.quantile(distances, 0.9, axis=0)
    wild = np.flatnonzero(((distances > _WILD * usual) & (usual > 0)).any(axis=1))
    return np.isin(np.arange(len(y)), wild if len(wild) and wild[-1] - wild[0] < _GLITCH_ROWS else [])


def _regrow(config: Config, state: ModelState, block: Block, ages: Array) -> None:
    """`ages` say how many rows have been learned since each."""
    rows, rng = len(ages), np.random.default_rng([config.spec.seed, state.rows])
    parts = np.arange(rows)[::-1] * _RUNS // rows % 4
    order = np.argsort(parts + rng.random(rows))
    folds = next(count for below, count in _FOLDS if rows < below)
    edges = np.append(0, np.bincount(parts).cumsum())[: folds + 1]
    assert block.weight is not None
    faded = block._replace(weight=block.weight * 0.5 ** (ages / _HALF_LIFE))
    growth = under_fit.grown(config, state, faded, order, edges, _EFFORT, rng)

    held = order[: edges[-1]]
    elders = state.expansion.blocks if state.expansion else []
    unseen = ages[held] < state.rows - max([each.basis.rows for each in elders], default=0)  # type: ignore[union-attr]
    judged = faded.take(held[unseen] if unseen.any() else held)
    elders = elders if unseen.any() else []
    assert judged.weight is not None
    constant = growth.constant
    blocks = [BasisBlock(growth.generation, np.arange(block.x.shape[1], dtype=np.int32)), *elders]
    maps = [_onto(config.family, each.basis.width, state.outputs) for each in blocks]
    # A class that a generation does not know takes the constant.
    fills = np.array([constant * ~each.any(axis=0) for each in maps])
    scores = np.array(
        [growth.held_scores[unseen] if unseen.any() else growth.held_scores]
        + [each.expand(judged.x) @ onto + fill for each, onto, fill in zip(elders, maps[1:], fills[1:], strict=True)]
    )
    kept, shares = _survivors(config.family, judged, constant, scores)

    state.expansion = Expansion([blocks[at] for at in kept])
    weights = np.zeros((state.width(), state.outputs))
    weights[: state.expansion.basis_width] = np.vstack(
        [share * maps[at] for at, share in zip(kept, shares, strict=True)]
    )
    predictor = Linear(np.zeros(len(weights)), weights, mixed(constant, fills[kept, None], shares)[0])
    loss = np.average(losses(config.family, judged.y, mixed(constant, scores[kept], shares)), weights=judged.weight)
    assert state.kept is not None
    state.kept = replace(state.kept, expected=float(loss))
    sure = max(judged.weight.sum(), faded.weights[-_SURE_ROWS:].sum())
    fitted = _fitted(state, faded, predictor, float(sure), float(loss))
    first = rows - min(rows // 2, _REPLAYED_ROWS)
    latest = block.take(slice(first, rows))
    terms = [dense(each.expand(latest.x)) for each in state.expansion.blocks]
    # On rows that it was fitted to, the new generation would seem better than it is.
    terms[0][held[held >= first] - first] = growth.held_scores[held >= first]
    state.online = _warmed(config, state, fitted, latest._replace(x=state.expansion.joined(terms, latest.x)))


def _warmed(config: Config, state: ModelState, fitted: Fitted, latest: Block) -> OnlineState:
    """The rule, resumed and run over the latest rows' terms, so that it follows at once a change that is under way."""
    assert latest.weight is not None

    def resumed() -> OnlineState:
        return OnlineState.of(config.rule.resume(fitted), state.width(), state.outputs)

    batch = Batch(latest.x, latest.y, latest.weight, False, state.numeric_terms())
    try:
        return resumed().learn(config.rule, batch)[0]
    except RowError:
        # These rows were accepted long ago, and the row that is being learned now is not at fault.
        return resumed()


def _onto(family: Family, known: int, outputs: int) -> Floats:
    """From the scores of a generation that knew fewer classes to today's."""
    onto = np.eye(known, outputs)
    if known == 1 < outputs and family.classifies:
        onto[0, :2] = -family.split, family.split
    return onto


def _survivors(family: Family, judged: Block, constant: Floats, scores: Floats) -> tuple[Array, Floats]:
    """Which generations stay, and their shares. The first, which is the new one, always does."""

    def shares_of(kept: Array) -> Floats:
        assert judged.weight is not None
        prior = np.ones(1) if len(kept) == 1 else np.append(_NEW, np.full(len(kept) - 1, (1 - _NEW) / (len(kept) - 1)))
        shares = best_shares(family, judged.y, judged.weight, constant, scores[kept], prior)
        # Each is calibrated already. A run of easy rows is no reason to be surer than any of them.
        return shares / max(float(shares.sum()), 1.0)

    shares = shares_of(np.arange(len(scores)))
    best = 1 + np.argsort(-shares[1:], kind="stable")[: MAX_GENERATIONS - 1]
    kept = np.append(0, np.sort(best[shares[best] >= _LEAST_SHARE]))
    return kept, shares if len(kept) == len(scores) else shares_of(kept)


def _fitted(state: ModelState, block: Block, predictor: Linear, rows: float, loss: float) -> Fitted:
    """What a `fit` with these weights would have left for the rule."""
    assert state.expansion is not None
    some = block.x[np.arange(0, len(block.y), -(-len(block.y) // _MEASURED_ROWS))]
    own = [moments.measure(each.expand(some)) for each in state.expansion.blocks]
    table = np.hstack([*own, moments.measure(block.x)])
    targets = moments.measure(block.y, block.weight) if state.classes is None else moments.blank(0)
    return Fitted(predictor, rows, *state.described(table, targets), loss, {})
