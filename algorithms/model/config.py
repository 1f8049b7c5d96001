"""What follows from a spec alone, worked out once for all the models that have it."""

from functools import cached_property
from weakref import WeakValueDictionary

from algorithms.data.feature import WORD_KINDS
from algorithms.model.catalog import ALGORITHMS
from algorithms.numerics.limits import Limits
from algorithms.rules.auto.rule import Auto
from algorithms.rules.rule import Rule
from algorithms.specs.classifiers import SvmSpec
from algorithms.specs.spec import ClassifierSpec, Spec
from algorithms.terms.expansion import Expansion


class Config:
    def __init__(self, spec: Spec, limits: Limits, l2: float | None = None) -> None:
        """`l2` is the one that a fit chose, where the spec leaves that to the service."""
        self.spec, self.limits, self._l2 = spec, limits, l2
        self.family = spec.loss_family
        self.keeps_rows = spec.grows and spec.keep_sample
        self.rates = spec.rates
        self.classifier = spec if isinstance(spec, ClassifierSpec) else None
        self.is_linear = not getattr(spec, "nonlinear", False) and getattr(spec, "covariance", "shared") == "shared"
        self.declared_words = frozenset(name for name, kind in spec.declared.items() if kind in WORD_KINDS)
        self.declared_words |= {spec.by} if spec.by else set()
        self.scaler_follows = spec.textbook and not getattr(spec, "nonlinear", False)
        self.weighs_classes = self.classifier is not None and self.classifier.class_weight is not None

    @cached_property
    def rule(self) -> Rule:
        # A penalty with a scale for each term is no one number. It reaches the rule with the fit.
        by_term = self._l2 is None or self.spec.exact_if_possible
        spec = self.spec if by_term else self.spec.model_copy(update={"l2": self._l2})
        return ALGORITHMS[spec.algorithm].rules[spec.rule](spec)

    def rule_for(self, expansion: Expansion | None) -> Rule:
        """`rule`, with the penalties that these bases have of their own."""
        if expansion is None or not len(expansion.own_penalties):
            return self.rule
        assert isinstance(self.rule, Auto)
        return self.rule.with_penalties(expansion.own_penalties)

    @property
    def reference_levels(self) -> bool:
        """Whether a category is reported against its first level: with no penalty, only differences are determined."""
        spec = self.spec
        return spec.reference_levels or (spec.exact_if_possible and spec.levels_are_terms and not self._l2)

    def scales(self, fitting: bool) -> bool:
        """Whether columns are standardised first. A basis sees to that itself, and so do the tuning-free rules."""
        spec = self.spec
        if spec.basis is not None or spec.standardize is False:
            return False
        if spec.standardize:
            return fitting or spec.textbook or spec.lasso or not (spec.penalty == 0 or spec.exact_if_possible)
        if isinstance(spec, SvmSpec) and spec.nonlinear:
            return spec.kernel is not None and spec.kernel.gamma is None
        return fitting and spec.penalty is None and not (spec.textbook or spec.exact_if_possible or spec.given_l1)


_in_use: WeakValueDictionary[tuple[str, Limits, float | None], Config] = WeakValueDictionary()


def shared_config(spec: Spec, limits: Limits, l2: float | None = None) -> Config:
    """Thousands of models often have one spec, and a copy for each would be a tenth of their memory."""
    key = spec.model_dump_json(), limits, l2
    return _in_use.get(key) or _in_use.setdefault(key, Config(spec, limits, l2))
