"""Every basis."""

from typing import Annotated, TypeAlias

from pydantic import Field

from algorithms.bases.basis import BasisOptions
from algorithms.bases.polynomial import Polynomial, PolynomialOptions

BasisSpec: TypeAlias = Annotated[PolynomialOptions, Field(discriminator="type")]
StoredBasis: TypeAlias = Polynomial

BASES: dict[str, type[BasisOptions]] = {"polynomial": PolynomialOptions}
