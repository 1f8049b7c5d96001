import numpy as np
from scipy.integrate import solve_ivp

from algorithms.brain import arm


def test_one_link_follows_its_equation():
    def slope(_, state):
        return [state[1], (0.7 - 0.5 * 5 * 9.8 * 0.3 * np.sin(state[0]) - 0.1 * state[1]) / 0.15]

    expected = solve_ivp(slope, (0, 3), [2.5, 0], t_eval=np.linspace(0, 3, 31), rtol=1e-11, atol=1e-12).y.T
    states = arm.swing(arm.one_link(), np.array([2.5, 0.0]), np.full((30, 1), 0.7), 0.1)
    np.testing.assert_allclose(states, expected, atol=1e-6)


def test_two_links_gain_the_energy_that_the_torques_put_in():
    """The energy is summed over points along the rods, with no use of the equations of motion."""
    torque, load = np.array([1.5, -0.4]), 0.5
    body = arm.two_link(load=load)._replace(friction=0.0)
    states = arm.swing(body, np.array([1.0, 0.5, 0.0, 2.0]), np.tile(torque, (1000, 1)), 0.001)
    q, r, u, v = states.T[:, :, None]
    nodes, shares = np.polynomial.legendre.leggauss(3)
    along, shares = 0.15 * (nodes + 1), shares / 2
    on_upper, on_fore = np.r_[along, [0.3] * 4], np.r_[[0] * 3, along, 0.3]
    mass = np.r_[2 * shares, 1.5 * shares, load]
    upper, fore = on_upper * np.exp(1j * q), on_fore * np.exp(1j * (q + r))
    energy = (0.5 * np.abs(u * upper + (u + v) * fore) ** 2 - 9.8 * (upper + fore).real) @ mass
    assert np.ptp(energy) > 1
    assert np.ptp(energy - states[:, :2] @ torque) < 1e-6
