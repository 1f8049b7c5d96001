import numpy as np
from scipy.sparse import csr_array

from algorithms.solvers import one_pass
from algorithms.solvers.design import Block, design_of
from algorithms.specs.regressions import RescorlaWagnerSpec


def test_a_compound_is_shared_out_by_salience():
    spec = RescorlaWagnerSpec(algorithm="rescorla_wagner", salience={"A": 3.0})
    design = design_of(Block(csr_array(np.ones((10, 2))), np.ones((10, 1))), 1)
    solution = one_pass.solve(design, spec, rates=np.array([spec.rates["A"]]))
    np.testing.assert_allclose(solution.predictor.weights[:, 0], np.array([0.75, 0.25]) * (1 - 0.6**10))
    np.testing.assert_allclose(solution.loss_trace, [np.mean(0.36 ** np.arange(10)) / 2])
    assert solution.predictor.bias == 0
