import numpy as np
import pytest
from pydantic import TypeAdapter

from algorithms.terms.bases.basis import context_of
from algorithms.terms.bases.catalog import BasisSpec

SPEC = TypeAdapter(BasisSpec)


@pytest.fixture
def build():
    """Build a basis from rows and the options that a user would write."""

    def build(kind, x, seed=0, standardize=False, as_sent=False, **options):
        context = context_of(np.asarray(x, float), seed, standardize=standardize, as_sent=as_sent)
        return SPEC.validate_python({"type": kind, **options}).build(context)

    return build


@pytest.fixture
def rng():
    return np.random.default_rng(0)
