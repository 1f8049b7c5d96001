"""What every basis promises."""

import msgspec
import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from algorithms.numerics.arrays import dense
from algorithms.numerics.errors import InvalidInput, LimitExceeded, RowError
from algorithms.terms.bases.catalog import BASES, BasisSpec, StoredBasis

SPEC = TypeAdapter(BasisSpec)
every_basis = pytest.mark.parametrize("kind", BASES)


@every_basis
@pytest.mark.parametrize(("rows", "inputs"), [(1, 1), (2, 3), (60, 2), (60, 20)])
def test_defaults_make_well_formed_terms(build, rng, kind, rows, inputs):
    x = rng.normal(size=(80, inputs)) * 10.0 ** rng.integers(-3, 6, inputs) + 5
    basis = build(kind, x[:rows])
    basis.check(inputs)
    terms = basis.expand(x)
    assert terms.shape == (80, basis.width)
    assert basis.expand(x[:0]).shape == (0, basis.width)
    assert basis.width <= BASES[kind](type=kind).width(inputs, rows)
    assert len(set(basis.names([f"x{i}" for i in range(inputs)]))) == basis.width
    assert np.isfinite(dense(terms)).all()
    np.testing.assert_allclose(dense(basis.expand(x[7:8]))[0], dense(terms)[7], atol=1e-12)
    np.testing.assert_array_equal(dense(build(kind, x[:rows]).expand(x)), dense(terms))
    if basis.sparse:
        assert terms.indices.dtype == terms.indptr.dtype == np.int32
        assert terms.has_canonical_format
        assert terms.nnz == 80 * basis.active
        terms.check_format()


@every_basis
@pytest.mark.parametrize("inputs", [2, 8])
@pytest.mark.parametrize("size", [0, 1e-300, 1, 1e99])
def test_extreme_values_give_finite_terms_or_name_the_row(build, rng, kind, inputs, size):
    basis = build(kind, size * rng.normal(size=(20, inputs)))
    basis.check(inputs)
    x = np.array([0, 1.7e308, -1.7e308, 5e-324])[:, None] * rng.choice([-1, 1], (4, inputs))
    if kind == "polynomial":
        with pytest.raises(RowError) as refusal:
            basis.expand(x)
        assert refusal.value.index == 1
    else:
        assert np.isfinite(dense(basis.expand(x))).all()


@every_basis
def test_defaults_fit_a_curve_on_timestamps(build, rng, kind):
    z = rng.uniform(-1, 1, (2_000, 1))
    x, y = 1.7e9 + 3_600 * z, z[:, 0] + z[:, 0] ** 2
    terms = np.column_stack([np.ones(len(x)), dense(build(kind, x[:1_500]).expand(x))])
    weights = np.linalg.lstsq(terms[:1_500], y[:1_500], rcond=1e-8)[0]
    assert np.mean((terms[1_500:] @ weights - y[1_500:]) ** 2) < 0.01 * y.var()


@every_basis
def test_stored_fields_restore_it_and_damage_is_refused(build, rng, kind):
    x = rng.normal(size=(30, 8))
    basis = build(kind, x)
    terms = dense(basis.expand(x))
    stored = msgspec.to_builtins(basis, enc_hook=lambda array: [array.dtype.name, array.tolist()])
    restored = msgspec.convert(stored, StoredBasis, dec_hook=lambda _, pair: np.array(pair[1], pair[0]))
    np.testing.assert_array_equal(dense(restored.expand(x)), terms)
    with pytest.raises(InvalidInput):
        basis.check(9)
    for name, value in msgspec.structs.asdict(basis).items():
        damages = [-1] if np.isscalar(value) else [value * np.nan, value[:0], np.array(1.0), value.astype(np.float32)]
        for damage in damages:
            with pytest.raises(InvalidInput, match="inconsistent"):
                msgspec.structs.replace(basis, **{name: damage}).check(8)


@pytest.mark.parametrize(
    ("kind", "options"), [("rbf", {}), ("rbf", {"grid": 3}), ("random", {}), ("granule", {}), ("cmac", {})]
)
def test_ranges_make_the_sample_irrelevant(build, rng, kind, options):
    x = rng.uniform(-3, 3, (50, 2))
    first, second = (build(kind, sample, ranges=[[-3, 3], [-5, 40]], **options) for sample in ([[0, 0]], 9 * x))
    np.testing.assert_array_equal(dense(first.expand(x)), dense(second.expand(x)))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("polynomial", {"degree": 30}),
        ("fourier", {"order": 10_000}),
        ("rbf", {"grid": 1_000_000}),
        ("random", {"units": 1_000_000, "in_degree": 500}),
        ("granule", {"cells": 1_000_000, "in_degree": 500}),
        ("cmac", {}),
        ("time", {"count": 10_000}),
    ],
)
def test_a_basis_that_would_explode_is_refused(build, kind, options):
    with pytest.raises(LimitExceeded, match="the limit is"):
        build(kind, np.zeros((1, 100_000)), **options)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("fourier", {"period": [1, 2, 3]}),
        ("rbf", {"centers": [[0]]}),
        ("rbf", {"scale": [1]}),
        ("rbf", {"grid": [2]}),
        ("granule", {"ranges": [[0, 1]]}),
        ("cmac", {"tiles": [4]}),
    ],
)
def test_a_list_of_the_wrong_length_is_refused(build, kind, options):
    with pytest.raises(InvalidInput, match="2 inputs"):
        build(kind, [[0, 1]], **options)


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "rbf", "centers": [[0], [1, 2]]},
        {"type": "rbf", "centers": 3, "grid": 3},
        {"type": "rbf", "centers": "data", "ranges": [[0, 1]]},
        {"type": "granule", "ranges": [[1, 1]]},
        {"type": "cmac", "tilings": 12},
        {"type": "time", "start": 2, "stop": 1},
    ],
)
def test_contradictory_options_are_refused(spec):
    with pytest.raises(ValidationError):
        SPEC.validate_python(spec)


@every_basis
def test_a_dumped_spec_reads_back(kind):
    spec = SPEC.validate_python({"type": kind})
    assert SPEC.validate_json(SPEC.dump_json(spec)) == spec
