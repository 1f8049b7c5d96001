"""An arm of one or two uniform rods that hangs from the shoulder. Angles are from straight down, and link to link.

    M(θ)·θ̈ = τ − Coriolis(θ, θ̇) − gravity(θ) − μθ̇

For one rod this is θ̈ = (τ − ½mgl·sin θ − μθ̇)/I, with I = ml²/3. A load is a point mass in the hand.
"""

import math
from typing import NamedTuple

import numpy as np

from algorithms.numerics.arrays import Floats, Matrix, OutMatrix, OutVector, Vector
from algorithms.numerics.compiled import compiled, subroutine

GRAVITY = 9.8
_LONGEST_STEP = 0.002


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
    _move(np.array(arm), torque, desired, kp, kd, dt, math.ceil(dt / _LONGEST_STEP), *motion)
    return motion


def swing(arm: Arm, start: Floats, torque: Floats, dt: float) -> Floats:
    """The states under these torques alone: the start, and one after each."""
    motion = follow(arm, start, torque, dt, np.zeros((len(torque), len(start))), 0.0, 0.0)
    return np.vstack([motion.states, motion.end])


@subroutine
def _accelerations(arm: Floats, q: float, r: float, u: float, v: float, a: float, b: float) -> tuple[float, float]:
    """At angles (q, r), velocities (u, v) and torques (a, b)."""
    inertia, friction, weight, elbow_inertia, elbow_weight, coupling = arm[0], arm[1], arm[2], arm[3], arm[4], arm[5]
    a -= weight * math.sin(q) + friction * u
    if elbow_inertia == 0.0:
        return a / inertia, 0.0
    sine, cosine, hanging = coupling * math.sin(r), coupling * math.cos(r), elbow_weight * math.sin(q + r)
    a += sine * v * (2 * u + v) - hanging
    b -= sine * u * u + hanging + friction * v
    whole, shared = inertia + 2 * cosine, elbow_inertia + cosine
    determinant = whole * elbow_inertia - shared * shared
    return (elbow_inertia * a - shared * b) / determinant, (whole * b - shared * a) / determinant


@compiled
def _move(
    arm: Vector,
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
            dq = dr = du = dv = sum_q = sum_r = sum_u = sum_v = 0.0
            for stage in range(4):
                ahead, share = (h if stage == 3 else h / 2), (h / 3 if 0 < stage < 3 else h / 6)
                q_now, r_now, dq, dr = q + ahead * dq, r + ahead * dr, u + ahead * du, v + ahead * dv
                du, dv = _accelerations(arm, q_now, r_now, dq, dr, a, b)
                sum_q, sum_r, sum_u, sum_v = (
                    sum_q + share * dq,
                    sum_r + share * dr,
                    sum_u + share * du,
                    sum_v + share * dv,
                )
            q, r, u, v = q + sum_q, r + sum_r, u + sum_u, v + sum_v
        state[0], state[joints] = q, u
        if joints == 2:
            state[1], state[3] = r, v
