"""What follows from a spec alone, worked out once for all the models that have it."""

from functools import cached_property
from weakref import WeakValueDictionary

from algorithms.data.feature import WORD_KINDS
from algorithms.model.catalog import ALGORITHMS
from algorithms.numerics import moments
from algorithms.numerics.arrays import NO_FLOATS, Floats, Ints
from algorithms.numerics.limits import Limits
from algorithms.rules.rule import Rule
from algorithms.specs.classifiers import SvmSpec
from algorithms.specs.spec import ClassifierSpec, Spec
from algorithms.terms.bases.basis import Context
from algorithms.terms.bases.catalog import StoredBasis
from algorithms.terms.expansion import BasisBlock, Expansion


class Config:
    def __init__(self, spec: Spec, limits: Limits, l2: float | None = None) -> None:
        """`l2` is the one that a fit chose, where the spec leaves that to the service."""
        self.spec, self.limits, self._l2 = spec, limits, l2
        self.family = spec.loss_family
        self.keeps_rows = spec.grows and spec.keep_sample
        self.rates = spec.rates
        self.last_rates: tuple[object, object, int, Floats] = None, None, 0, NO_FLOATS
        """The columns, the expansion and the count of features for which `learn` last laid out `rates`; and those."""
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

    @property
    def reference_levels(self) -> bool:
        """Whether a category is reported against its first level: with no penalty, only differences are determined."""
        spec = self.spec
        return spec.reference_levels or (spec.exact_if_possible and spec.levels_are_terms and not self._l2)

    def expansion(self, inputs: Ints, sample: Floats, table: Floats) -> Expansion:
        """Build the basis from a sample of its input columns, and their `moments` over all rows."""
        spec = self.spec
        assert spec.basis is not None
        # The centred polynomial spans the same functions only with a bias, and is penalised differently.
        as_sent = spec.textbook or bool(spec.penalty or spec.lasso) or not spec.bias
        ranges = moments.fields(table).low.copy(), moments.fields(table).high.copy()
        scales = moments.mean(table), moments.deviation(table, constant=1.0)
        basis = spec.basis.build(Context(sample, *ranges, *scales, spec.seed, bool(spec.standardize), as_sent))
        assert isinstance(basis, StoredBasis)
        return Expansion([BasisBlock(basis, inputs)])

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
    return _in_use.setdefault((spec.model_dump_json(), limits, l2), Config(spec, limits, l2))
