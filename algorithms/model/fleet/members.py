"""Reading and deleting a fleet's members, and their prediction intervals."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from algorithms.data.rows import Rows
from algorithms.model.fleet.fleet import Fleet
from algorithms.model.model import Model
from algorithms.model.reports.weights import weights
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput, NotFound
from algorithms.rules.fleet.pooling import NOISE_PRIOR_ROWS, NOISE_ROWS


def worst(model: Model, offset: int, limit: int, min_rows: int) -> dict[str, Any]:
    """A page of the members with `min_rows` or more, by falling recent loss."""
    fleet = _fleet(model)
    heads = fleet.lines.heads()[:, 0]
    listed = np.flatnonzero(heads["rows"] >= max(min_rows, 1))
    page = listed[np.argsort(-heads["loss"][listed], kind="stable")[offset : offset + limit]]
    found = [_described(fleet.keys.name(number), heads[number]) for number in page.tolist()]
    return {"by": model.spec.by, "total": len(listed), "members": found}


def member(model: Model, key: str) -> dict[str, Any]:
    fleet, number = _fleet(model), _number(model, key)
    alone = Model(model.config, model.state, fleet.lines.predictor(number))
    return _described(key, fleet.lines.heads(np.array([number], np.int32))[0, 0]) | weights(alone)


def without(model: Model, key: str) -> Model:
    """The draft goes too, since learning its rows again would bring the member back."""
    return Model(model.config, replace(model.state, fleet=_fleet(model).without(_number(model, key)), draft=None))


def bounds(model: Model, rows: Rows, level: float) -> tuple[Floats, Floats]:
    """From each member's own noise, and what is still unknown of its weights. NaN until there is any noise."""
    scores, leverages, heads = model.member_scores(rows)
    lines = _fleet(model).lines
    noise = lines.noise(heads)
    dof: Any = NOISE_PRIOR_ROWS + np.minimum(heads["rows"], 2 * NOISE_ROWS)
    return model.config.family.interval(scores, leverages, np.sqrt(np.where(noise > 0, noise, np.nan)), dof, level)


def _described(key: str, head: Any) -> dict[str, Any]:
    return {
        "key": key,
        "n_samples": int(head["rows"]),
        "recent_loss": float(head["loss"]),
        "last_row": int(head["last"]),
    }


def _fleet(model: Model) -> Fleet:
    if model.spec.by is None:
        raise InvalidInput("This model has no members. A fleet is made with `by` in its spec.", code="not_a_fleet")
    return model.state.fleet or Fleet()


def _number(model: Model, key: str) -> int:
    if (number := _fleet(model).number_of(key)) is None:
        raise NotFound(f"The fleet has no member whose {model.spec.by!r} is {key!r:.80}.", code="member_not_found")
    return number
