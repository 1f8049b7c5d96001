"""Each experiment with its defaults, over HTTP."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.harness import Result, attempt, best_time
from tests.server import Server

_QUICK: dict[str, dict[str, Any]] = {"cerebellum": {"repeats": 1}, "feedback-error-learning": {"cycles": 2}}


def _finding(name: str, reply: dict[str, Any]) -> str:
    match name:
        case "conditioning":
            blocked, control = (group["responses"]["B"][-1] for group in reply["groups"])
            return f"the blocked cue reaches {blocked:.3f}, against {control:.3f}"
        case "eyeblink":
            return f"peak at {reply['phases'][0]['peak_time']:g} ms for a puff at {reply['interval']:g} ms"
        case "cerebellum":
            widest = reply["by_cells"][-1]
            return f"{widest['cells']} cells store {widest['patterns']:.0f} patterns; Cover: {widest['cover_bound']}"
        case "internal-model":
            model, linear = reply["error"]["model"][-1], reply["error"]["linear"][-1]
            return f"{model:.2g} rad off after {reply['time'][-1]:g} s; a linear model: {linear:.2g}"
        case _:
            return f"tracking error cut {reply['improvement']:,.0f}x"


def _timed(case: str, server: Server, name: str, body: dict[str, Any], quick: bool) -> Iterator[Result]:
    sent = body | _QUICK.get(name, {}) if quick else body
    seconds, reply = best_time(partial(server.post, f"/v1/experiments/{name}", sent), 1 if quick else 3)
    yield Result(case, "s", seconds, target="2 s", note=_finding(name, reply))


def run(quick: bool) -> Iterator[Result]:
    with Server("--in-memory").compiled() as server:
        for each in server.get("/v1/experiments")["experiments"]:
            yield from attempt(f"`{each['name']}`", _timed, server, each["name"], {}, quick)
        name = "feedback-error-learning"
        yield from attempt(f"`{name}`, two links", _timed, server, name, {"arm": "two-link"}, quick)
