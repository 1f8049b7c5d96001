"""The algorithm and basis of a new model whose options name none."""

from argparse import Namespace

from service.cli.client import Client, given
from service.cli.display import Reply, say
from service.cli.failures import Refused
from service.cli.files import Source

_IMPLIED = {"kernel": "svm", "family": "linear_regression", "positive": "logistic_regression"}
"""Fields that say by themselves what kind of model is meant."""
_TUNING = frozenset({"basis", "kernel", "rule", "learning_rate", "l2", "l1", "bias", "by"})
"""Fields that the `auto` basis chooses for itself, or cannot go with. Setting one leaves that basis out."""
_NAMED_COLUMNS = 40


def completed(client: Client, options: Namespace, source: Source, spec: Reply) -> Reply:
    """The spec, with an algorithm that suits the target."""
    implying = next((name for name in _IMPLIED if name in spec), None)
    if implying is None:
        target = _target(client, options, source)
        algorithm, reason = target["algorithm"], f"for {target['name'] or 'the target'}: {target['reason']}"
    else:
        algorithm, reason = _IMPLIED[implying], f"because `{implying}` is set"
    basis = {"basis": {"type": "auto"}} if _TUNING.isdisjoint(spec) else {}
    if not options.json:
        say(f"Chose {algorithm}{' with the auto basis' if basis else ''} {reason}. --algorithm names another.")
    return {"algorithm": algorithm} | basis | spec


def _target(client: Client, options: Namespace, source: Source) -> Reply:
    source.keep()
    query = given(options, "target", "ignore", "sheet") | {"limit": 0 if options.target else _NAMED_COLUMNS}
    with source.body("Reading") as body:
        found = client.call("POST", "/v1/inspect", query, **body)
    if found["target"] is None:
        names = ", ".join(repr(column["name"]) for column in found["columns"])
        among = "The columns are" if found["n_columns"] <= _NAMED_COLUMNS else "Among the columns are"
        raise Refused(f"Say which column to learn with --target. {among} {names}.", code="no_target")
    target: Reply = found["target"]
    return target
