"""The model that `fit` or `learn` trains, which is made from the options if it is missing."""

import contextlib
import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from algorithms.numerics.errors import VermisError
from service.cli.arguments import SPEC_OPTIONS
from service.cli.client import Client, model_path
from service.cli.display import Reply
from service.cli.failures import Misuse, Refused


@contextlib.contextmanager
def model_for(client: Client, options: Namespace, complete: Callable[[Reply], Reply] | None = None) -> Iterator[Reply]:
    """The model's summary. A new model that learns nothing is removed, so that it cannot block a second try.

    `complete` gives an algorithm to a new model's spec that has none.
    """
    path, spec = model_path(options), spec_of(options)
    try:
        present = client.call("GET", path)
    except Refused as error:
        if error.code != "model_not_found":
            raise
        present = None
    if present is not None:
        if not _agrees(client, path, present["spec"], spec):
            raise Refused(
                f"The model {options.model!r} exists with another spec, which `vermis show` prints. Leave out the "
                f"options that differ, choose another ID, or run `vermis delete {options.model}` first.",
                code="model_exists",
            )
        yield present
        return
    if "algorithm" not in spec and complete is not None:
        spec = complete(spec)
    if "algorithm" not in spec:
        raise Misuse(
            f"There is no model {options.model!r} yet. To make it, pass --algorithm linear_regression for a target "
            "that is a quantity, or --algorithm logistic_regression for one that is a class. --help lists the others."
        )
    created = client.call("PUT", path, json=spec)
    try:
        yield created
    except (VermisError, KeyboardInterrupt):
        with contextlib.suppress(VermisError):
            if client.call("GET", path)["version"] == 0:
                client.call("DELETE", path)
        raise


def _agrees(client: Client, path: str, present: Reply, wanted: Reply) -> bool:
    """Options need not repeat the whole spec. Where they differ from it, the service knows whether it matters."""
    if _within(wanted, present):
        return True
    try:
        client.call("PUT", path, json={"algorithm": present["algorithm"]} | wanted)
    except Refused as error:
        if error.code != "model_exists":
            raise
        return False
    return True


def _within(part: Any, whole: Any) -> bool:
    if isinstance(part, dict) and isinstance(whole, dict):
        return all(name in whole and _within(value, whole[name]) for name, value in part.items())
    if isinstance(part, list) and isinstance(whole, list):
        return len(part) == len(whole) and all(map(_within, part, whole))
    return bool(part == whole)


def spec_of(options: Namespace) -> Reply:
    text = options.spec or "{}"
    spec = _value(Path(text[1:]).read_text("utf-8-sig", "replace") if text.startswith("@") else text)
    if not isinstance(spec, dict):
        raise Misuse("""--spec takes a JSON object, such as '{"algorithm": "svm"}', or @FILE for a file of one.""")
    for name in "algorithm", "sparse", *SPEC_OPTIONS:
        if (text := getattr(options, name)) is not None:
            value = text if name == "by" else _value(text)
            spec[name] = {"type": value} if name in ("basis", "kernel") and isinstance(value, str) else value
    return spec


def _value(text: str) -> Any:
    """What the text means as JSON or as a number, or else the text itself, which the service will judge."""
    for read in (json.loads, float):
        with contextlib.suppress(ValueError):
            value = read(text)
            json.dumps(value, allow_nan=False)
            return value
    return text
