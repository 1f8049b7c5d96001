from fractions import Fraction

import numpy as np

from algorithms.numerics.double_double import add, multiply, two_product, two_sum


def exact(pair):
    return Fraction(pair[0]) + Fraction(pair[1])


def test_operations_match_rational_arithmetic():
    rng = np.random.default_rng(0)
    for a, b, c, d in rng.normal(size=(200, 4)) * 10.0 ** rng.integers(-8, 8, (200, 4)):
        first, second = two_sum(a, b), two_product(c, d)
        assert exact(first) == Fraction(a) + Fraction(b)
        assert exact(second) == Fraction(c) * Fraction(d)
        u, v = exact(first), exact(second)
        assert abs(exact(add(*first, *second)) - (u + v)) <= 1e-31 * (abs(u) + abs(v))
        assert abs(exact(multiply(*first, *second)) - u * v) <= 1e-31 * abs(u * v)
