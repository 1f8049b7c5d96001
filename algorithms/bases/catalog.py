"""Every basis."""

from typing import TypeAlias

from algorithms.bases.basis import Basis, BasisOptions

BasisSpec: TypeAlias = BasisOptions
StoredBasis: TypeAlias = Basis
