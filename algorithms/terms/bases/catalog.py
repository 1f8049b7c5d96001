"""Every basis."""

from typing import Annotated, TypeAlias, get_args

from pydantic import Field

from algorithms.terms.auto.generation import AutoOptions, Generation
from algorithms.terms.bases.basis import BasisOptions
from algorithms.terms.bases.cmac import Cmac, CmacOptions
from algorithms.terms.bases.fourier import Fourier, FourierOptions
from algorithms.terms.bases.granule import Granule, GranuleOptions
from algorithms.terms.bases.polynomial import Polynomial, PolynomialOptions
from algorithms.terms.bases.random import RandomOptions, RandomUnits
from algorithms.terms.bases.rbf import Rbf, RbfOptions
from algorithms.terms.bases.time import TimeCells, TimeOptions

_AnyOptions: TypeAlias = (
    AutoOptions
    | PolynomialOptions
    | FourierOptions
    | RbfOptions
    | RandomOptions
    | GranuleOptions
    | CmacOptions
    | TimeOptions
)
BasisSpec: TypeAlias = Annotated[_AnyOptions, Field(discriminator="type")]
StoredBasis: TypeAlias = Generation | Polynomial | Fourier | Rbf | RandomUnits | Granule | Cmac | TimeCells

BASES: dict[str, type[BasisOptions]] = {
    get_args(options.model_fields["type"].annotation)[0]: options
    for options in get_args(_AnyOptions)
    if not options.grown
}
"""Those that are built from the inputs alone, and so serve every algorithm and rule."""
