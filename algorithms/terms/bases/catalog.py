"""Every basis."""

from typing import Annotated, TypeAlias, get_args

from pydantic import Discriminator, Field, Tag

from algorithms.terms.auto.generation import AutoOptions, Generation
from algorithms.terms.bases.basis import BasisOptions
from algorithms.terms.bases.cmac import Cmac, CmacOptions
from algorithms.terms.bases.fourier import Fourier, FourierOptions
from algorithms.terms.bases.granule import Granule, GranuleOptions
from algorithms.terms.bases.polynomial import Plain, Polynomial, PolynomialOptions
from algorithms.terms.bases.random import RandomOptions, RandomUnits
from algorithms.terms.bases.rbf import Rbf, RbfOptions
from algorithms.terms.bases.time import TimeCells, TimeOptions

MAX_BASES = 256
"""Enough for one on each column of a table. Each costs a call for every block of rows."""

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
_One: TypeAlias = Annotated[_AnyOptions, Field(discriminator="type")]
# Told apart by their form, so that an error is about the form that was sent. Messages leave out tags with brackets.
BasisSpec: TypeAlias = Annotated[
    Annotated[_One, Tag("[one]")] | Annotated[list[_One], Field(min_length=1, max_length=MAX_BASES), Tag("[list]")],
    Discriminator(lambda sent: "[list]" if isinstance(sent, list) else "[one]"),
]
StoredBasis: TypeAlias = Generation | Plain | Polynomial | Fourier | Rbf | RandomUnits | Granule | Cmac | TimeCells

BASES: dict[str, type[BasisOptions]] = {
    get_args(options.model_fields["type"].annotation)[0]: options
    for options in get_args(_AnyOptions)
    if not options.grown
}
"""Those that are built from the inputs alone, and so serve every algorithm and rule."""
