import json
import re
import subprocess
import sys

import pytest

from tests.server import ROOT


def test_the_client_learns_to_control_its_arm(server):
    command = [sys.executable, ROOT / "examples/control_loop.py", server.url]
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    errors = [float(error) for error in re.findall(r"error (\S+) rad", output)]
    assert errors[-1] < errors[0] / 100
    physics = {"theta_ddot": 0.15, "theta_dot": 0.1, "sin_theta": 7.35}
    assert json.loads(output.splitlines()[-1]) == pytest.approx(physics, rel=0.05)
    assert server.get("/v1/models/arm-controller")["n_samples"] == 2_000
