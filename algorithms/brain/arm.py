"""An arm of one or two uniform rods that hangs from the shoulder. Angles are from straight down, and link to link.

    M(θ)·θ̈ = τ − Coriolis(θ, θ̇) − gravity(θ) − μθ̇

For one rod this is θ̈ = (τ − ½mgl·sin θ − μθ̇)/I, with I = ml²/3. A load is a point mass in the hand.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector
from algorithms.numerics.compiled import compiled, inlined

GRAVITY = 9.8
_LONGEST_STEP = 0.002
_State: TypeAlias = tuple[float, float, float, float]
"""The angles q of the shoulder and r of the elbow, and their velocities u and v."""


class Arm(NamedTuple):
    """The coefficients of the equations of motion. With one link, those of the elbow are 0."""

    inertia: float
    friction: float
    weight: float
    elbow_inertia: float = 0.0
    elbow_weight: float = 0.0
    coupling: float = 0.0

    @property
    def largest_inertia(self) -> float:
        """Over all postures and directions: it is that of the straight arm."""
        shared = self.elbow_inertia + self.coupling
        return float(np.linalg.eigvalsh([[self.inertia + 2 * self.coupling, shared], [shared, self.elbow_inertia]])[-1])


def one_link(mass: float = 5.0, length: float = 0.3, friction: float = 0.1, load: float = 0.0) -> Arm:
    return Arm((mass / 3 + load) * length**2, friction, (mass / 2 + load) * GRAVITY * length)


def two_link(upper: float = 2.0, fore: float = 1.5, length: float = 0.3, load: float = 0.0) -> Arm:
    shoulder, elbow = one_link(upper, length, load=fore + load), one_link(fore, length, load=load)
    coupling = (fore / 2 + load) * length**2
    return shoulder._replace(
        inertia=shoulder.inertia + elbow.inertia,
        elbow_inertia=elbow.inertia,
        elbow_weight=elbow.weight,
        coupling=coupling,
    )


class Motion(NamedTuple):
    states: Floats
    """Steps × [angles, velocities], at the start of each step."""
    feedback: Floats
    """Steps × joints: the torque that the servo added."""
    end: Floats


def follow(arm: Arm, start: Floats, torque: Floats, dt: float, desired: Floats, kp: float, kd: float) -> Motion:
    """Hold each row of `torque` for `dt`, plus a servo's Kp·e + Kd·ė towards that row of `desired`."""
    motion = Motion(np.empty(desired.shape), np.empty(torque.shape), start.copy())
    _move(arm, torque, desired, kp, kd, dt, math.ceil(dt / _LONGEST_STEP), *motion)
    return motion


def swing(arm: Arm, start: Floats, torque: Floats, dt: float) -> Floats:
    """The states under these torques alone: the start, and one after each."""
    motion = follow(arm, start, torque, dt, np.zeros((len(torque), len(start))), 0.0, 0.0)
    return np.vstack([motion.states, motion.end])


@inlined.reordered
def _slope(arm: Arm, state: _State, a: float, b: float) -> _State:
    """The state's rate of change, under the torques a at the shoulder and b at the elbow."""
    (inertia, friction, weight, elbow_inertia, elbow_weight, coupling), (q, r, u, v) = arm, state
    a -= weight * math.sin(q) + friction * u
    if elbow_inertia == 0.0:
        return u, v, a / inertia, 0.0
    sine, cosine, hanging = coupling * math.sin(r), coupling * math.cos(r), elbow_weight * math.sin(q + r)
    a += sine * v * (2 * u + v) - hanging
    b -= sine * u * u + hanging + friction * v
    whole, shared = inertia + 2 * cosine, elbow_inertia + cosine
    determinant = whole * elbow_inertia - shared * shared
    return u, v, (elbow_inertia * a - shared * b) / determinant, (whole * b - shared * a) / determinant


@inlined.reordered
def _ahead(state: _State, time: float, slope: _State) -> _State:
    (q, r, u, v), (dq, dr, du, dv) = state, slope
    return q + time * dq, r + time * dr, u + time * du, v + time * dv


@compiled.reordered
def _move(
    arm: Arm,
    torque: Matrix,
    desired: Matrix,
    kp: float,
    kd: float,
    dt: float,
    parts: int,
    states: OutMatrix,
    feedback: OutMatrix,
    state: OutVector,
) -> None:
    """Fourth-order Runge-Kutta, in `parts` steps for each row."""
    joints, h = torque.shape[1], dt / parts
    for i in range(len(torque)):
        for j in range(joints):
            k = joints + j
            states[i, j], states[i, k] = state[j], state[k]
            feedback[i, j] = kp * (desired[i, j] - state[j]) + kd * (desired[i, k] - state[k])
        q, u, a = state[0], state[joints], torque[i, 0] + feedback[i, 0]
        r, v, b = (state[1], state[3], torque[i, 1] + feedback[i, 1]) if joints == 2 else (0.0, 0.0, 0.0)
        for _ in range(parts):
            now = q, r, u, v
            k1 = _slope(arm, now, a, b)
            k2 = _slope(arm, _ahead(now, h / 2, k1), a, b)
            k3 = _slope(arm, _ahead(now, h / 2, k2), a, b)
            k4 = _slope(arm, _ahead(now, h, k3), a, b)
            q, r, u, v = _ahead(_ahead(_ahead(_ahead(now, h / 6, k1), h / 3, k2), h / 3, k3), h / 6, k4)
        state[0], state[joints] = q, u
        if joints == 2:
            state[1], state[3] = r, v
