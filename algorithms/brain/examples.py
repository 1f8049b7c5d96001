"""Small data sets with known answers. Each class is the parameters of one, and draws it."""

import math
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from algorithms.brain import arm
from algorithms.brain.experiment import Parameters, check_cost
from algorithms.numerics.arrays import Array, Floats
from algorithms.terms.bases.basis import context_of
from algorithms.terms.bases.rbf import RbfOptions

MAX_ROWS = 100_000


class Table(NamedTuple):
    names: tuple[str, ...]
    x: Floats
    y: Array


class Example(Parameters):
    def draw(self) -> Table:
        raise NotImplementedError


class ArmExample(Example):
    """A hanging rod's acceleration against its angle and velocity. The physics is (0, −49, −0.667)."""

    theta: float = Field(0.1, ge=-math.pi, le=math.pi, description="The angle at the start, in radians.")
    theta_dot: float = Field(0.0, ge=-50, le=50, description="The velocity at the start.")
    rows: int = Field(100, ge=1, le=MAX_ROWS)
    dt: float = Field(0.1, ge=1e-4, le=1, description="Seconds between rows.")
    noise: float = Field(1.0, ge=0, le=1_000, description="The standard deviation of the noise on `y`.")
    mass: float = Field(5.0, ge=0.5, le=100, description="In kilograms.")
    length: float = Field(0.3, ge=0.1, le=10, description="In metres.")
    friction: float = Field(0.1, ge=0, le=1, description="μ, in newton-metres for each radian a second.")
    acceleration: Literal["exact", "difference"] = Field(
        "exact", description="`difference` takes the forward difference of the velocity, which biases the weights."
    )

    def draw(self) -> Table:
        check_cost(self.rows * self.dt, 10_000, "simulated seconds", "Lower `rows` or `dt`.")
        rod = arm.one_link(self.mass, self.length, self.friction)
        states = arm.swing(rod, np.array([self.theta, self.theta_dot]), np.zeros((self.rows, 1)), self.dt)
        x = states[:-1]
        if self.acceleration == "exact":
            y = -(rod.weight * np.sin(x[:, 0]) + rod.friction * x[:, 1]) / rod.inertia
        else:
            y = np.diff(states[:, 1]) / self.dt
        return Table(("theta", "theta_dot"), x, np.random.default_rng(self.seed).normal(y, abs(self.noise)))


class PendulumExample(ArmExample):
    """The same rod from 2.5 radians, where a linear model fails and an `rbf` basis does not."""

    theta: float = Field(2.5, ge=-math.pi, le=math.pi, description="The angle at the start, in radians.")
    rows: int = Field(1_000, ge=1, le=MAX_ROWS)
    dt: float = Field(0.01, ge=1e-4, le=1, description="Seconds between rows.")


class GaussiansExample(Example):
    """Two classes, in random order: 1 around (3, 2) and −1 around (0, 0)."""

    rows: int = Field(20, ge=2, le=MAX_ROWS, description="Half of them are in each class.")
    center_x1: float = Field(3.0, ge=-1e6, le=1e6, description="The centre of class 1.")
    center_x2: float = Field(2.0, ge=-1e6, le=1e6)
    noise: float = Field(1.0, ge=0, le=1_000, description="The standard deviation around each centre.")

    def draw(self) -> Table:
        random = np.random.default_rng(self.seed)
        later = random.permutation(self.rows) % 2
        x = random.normal(np.outer(later, [self.center_x1, self.center_x2]), abs(self.noise))
        return Table(("x1", "x2"), x, 2 * later - 1)


class RandomFunctionExample(Example):
    """A smooth curve: normal weights on radial basis functions at 0, 1, … 9."""

    rows: int = Field(100, ge=1, le=MAX_ROWS)
    centers: int = Field(10, ge=2, le=100, description="How many basis functions, one at each whole number from 0.")
    scale: float = Field(1.0, ge=0.01, le=100, description="Their width.")
    noise: float = Field(0.1, ge=0, le=1_000, description="The standard deviation of the noise on `y`.")

    def draw(self) -> Table:
        random = np.random.default_rng(self.seed)
        # The weights come first, so that a seed gives the same curve for any number of rows.
        weights = random.standard_normal(self.centers)
        x = random.uniform(0, self.centers - 1, (self.rows, 1))
        options = RbfOptions(type="rbf", centers=[[float(at)] for at in range(self.centers)], scale=self.scale)
        return Table(("x1",), x, random.normal(options.build(context_of(x)).expand(x) @ weights, abs(self.noise)))


class XorExample(Example):
    """The corners of the unit square, with class 1 where just one input is on. No line separates them."""

    rows: int = Field(100, ge=4, le=MAX_ROWS, description="They take the four corners in turn.")
    noise: float = Field(0.1, ge=0, le=1_000, description="The standard deviation around each corner.")

    def draw(self) -> Table:
        first, second = np.divmod(np.arange(self.rows) % 4, 2)
        x = np.random.default_rng(self.seed).normal(np.column_stack([first, second]), abs(self.noise))
        return Table(("x1", "x2"), x, 2 * (first ^ second) - 1)
