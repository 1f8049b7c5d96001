"""The service is ready before anything is compiled, and never compiles on its event loop."""

import importlib
import os
import subprocess
import sys
import threading

from algorithms.numerics import builds, compiled
from algorithms.numerics.code_cache import sources
from tests.server import Server
from tests.service.api.test_websocket import ask, open_socket
from tests.wire import eventually

# Nothing is built in the background, and each call of a compiled function says which thread made it.
NEVER_DONE = """
import functools, threading
from algorithms.numerics import builds, compiled
entry_point = compiled.compiled._mark

def watched(function, arithmetic):
    call = entry_point(function, arithmetic)
    @functools.wraps(call)
    def noted(*arguments):
        on_loop = threading.current_thread() is threading.main_thread()
        print("ON THE LOOP" if on_loop else "on a thread", function.__name__, flush=True)
        return call(*arguments)
    compiled._entries[noted] = compiled._entries[call]
    return noted

compiled.compiled._mark, builds.compile_all = watched, lambda pause: threading.Event().wait()
from service.cli.main import main
main()
"""


def test_requests_are_served_while_the_rest_compiles_and_none_compiles_on_the_loop():
    tensor = {"inputs": [{"name": "x", "datatype": "FP64", "shape": [1, 2], "data": [1, 2]}]}
    with Server("--in-memory", command=(sys.executable, "-c", NEVER_DONE)) as server:
        for model in server.model(), server.model("logistic_regression"):
            server.post(f"{model}/fit", {"X": [[0, 1], [1, 0], [2, 2], [3, 1], [1, 1]], "y": [0, 1, 0, 1, 1]})
            for _ in range(2):
                server.post(f"{model}/learn", {"x": [1, 2], "y": 1}, include="weights,predictions")
            server.post(f"{model}/learn", "x1,x2,y\n1,2,0\n", target="y")
            server.post(f"{model}/predict", {"x": [1, 2], "id": 1})
            server.post(f"{model}/labels", {"id": 1, "y": 0})
            server.post(f"{model}/evaluate", {"x": [1, 2], "y": 0})
            server.post(f"{model.replace('v1', 'v2')}/infer", tensor)
            with open_socket(server, model) as socket:
                assert [each["version"] for each in ask(socket, [{"x": [1, 2], "y": 1}, {"x": [1, 2]}])] == [6, 6]
            for part in "", "/weights", "/trace", "/sample":
                server.get(model + part)
        assert "on a thread" in server.log
        assert [line for line in server.log.splitlines() if "ON THE LOOP" in line] == []


def test_the_background_stands_aside_for_a_call(monkeypatch):
    order, go = [], threading.Event()
    monkeypatch.setattr(
        builds, "_entries", [builds.Entry(compiled.without_waiting, lambda: order.append("background") or ask)]
    )
    monkeypatch.setattr(builds, "_wanted", {})
    caller = threading.Thread(target=builds.Entry(builds.register, lambda: go.wait(10) and order.append("call")).wait)
    caller.start()
    eventually(lambda: caller.ident in builds._wanted)
    threading.Timer(0.2, go.set).start()
    builds.compile_all()
    caller.join()
    assert order == ["call", "background"]


def test_an_assistant_fills_the_cache_and_ends_with_its_input(tmp_path):
    command = [sys.executable, "-c", "from algorithms.numerics.builds import assist; assist()"]
    names = ["algorithms.predictors.linear:_score", "algorithms.rules.auto.loop:learn_rows"]
    environment = os.environ | {"VERMIS_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(command + names, stdin=subprocess.PIPE, env=environment) as assistant:
        eventually(lambda: any(tmp_path.glob("*/learn_rows.lock")), 60)
    assert assistant.returncode == 0
    assert [path.name.partition("-")[0] for path in tmp_path.glob("*/*.nbc")] == ["linear._score"]


def test_each_function_has_its_own_name_and_a_cache_key_that_does_not_depend_on_what_was_built():
    importlib.import_module("service.app")
    before = {entry.name: sources(entry.function) for entry in builds._entries}
    builds._entries[0].wait()
    assert [sources(entry.function) for entry in builds._entries] == list(before.values())
