"""What a spec with `by` cannot also have."""

from algorithms.data.options import ColumnOptions

_UNSET = {"rule": "auto", "basis": None, "l2": None, "l1": 0.0, "standardize": None, "bias": True}
"""A fleet's own rule learns its penalty from how its members differ, and gives each a bias."""


def check_fleet(spec: ColumnOptions, by: str, is_smooth_glm: bool) -> None:
    """Raise `ValueError` unless the rest of the spec suits a fleet."""
    if not is_smooth_glm:
        raise ValueError(
            "`by` needs `logistic_regression`, or `linear_regression` of any family but huber and quantile"
        )
    for name, usual in _UNSET.items():
        if getattr(spec, name) != usual:
            raise ValueError(
                f"a fleet learns a line for each member, and its own penalty, so with `by` leave out `{name}`"
            )
    if by != by.strip() or spec.wants(by) or by in (spec.features or ()):
        raise ValueError(
            "`by` names a column that is no feature: keep it out of `features`, `kinds` and `interactions`"
        )
