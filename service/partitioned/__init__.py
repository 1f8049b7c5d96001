"""`fit` over many files, on a Dask cluster. The command line runs this; the server never opens a client's path."""

from typing import Any

from algorithms.model.catalog import ALGORITHMS, SPECS
from algorithms.numerics.errors import InvalidInput
from service.partitioned import cluster, fitting
from service.store.record import Columns


def fit_files(
    spec: dict[str, Any], paths: list[str], roles: dict[str, Any], scheduler: str, earlier: Columns | None = None
) -> tuple[bytes, dict[str, Any]]:
    """Fit the files' rows, in order, at a scheduler's address or on "local". Returns a model file and the results.

    `spec` is from a model's summary. `roles` has the lists `target` and `ignore`, and `weight`. Without a target
    there, the roles that the model remembers apply, as in any `fit`: they are `earlier`.
    """
    model_spec = SPECS.validate_python(spec)
    if not ALGORITHMS[model_spec.algorithm].in_passes:
        able = ", ".join(name for name, algorithm in ALGORITHMS.items() if algorithm.in_passes)
        raise InvalidInput(
            f"{model_spec.algorithm} needs its rows in one place, so its fit cannot be partitioned. "
            f"Leave out --scheduler, or use one of: {able}.",
            code="not_partitionable",
        )
    with cluster.connected(scheduler) as client:
        return fitting.fit(client, model_spec, paths, roles, earlier or Columns())
