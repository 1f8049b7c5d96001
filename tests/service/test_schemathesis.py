"""Generated requests, valid and not, get no 500 and no reply outside the OpenAPI file."""

import os
import subprocess
import sys
from pathlib import Path

from tests.server import ROOT, Server

EXAMPLES = os.environ.get("VERMIS_TEST_EXAMPLES", "8")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Most requests go to models that exist, so that they get past the 404.
CONFIG = """
[dictionaries.models]
values = ["regression", "classifier", "untrained"]

[parameters]
"path.model_id" = { dictionary = "models", probability = 0.9 }
# A version that never comes is waited for.
"query.min_version" = 0

[[operations]]
include-name = "DELETE /v1/models/{model_id}"
parameters = { "path.model_id" = "spare" }
"""


def test_the_service_keeps_to_its_openapi_file(tmp_path):
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    with Server("--in-memory") as server:
        for name, algorithm in [
            ("regression", "linear_regression"),
            ("classifier", "logistic_regression"),
            ("untrained", "svm"),
            ("spare", "svm"),
        ]:
            server.client.put(f"/v1/models/{name}", json={"algorithm": algorithm})
        for name in ("regression", "classifier"):
            server.post(f"/v1/models/{name}/fit", {"X": [[0, 1], [1, 0], [2, 2], [3, 1], [1, 1]], "y": [0, 1, 0, 1, 2]})
        command = [
            Path(sys.executable).with_name("schemathesis"), "run", ROOT / "openapi" / "openapi.json",
            "--url", server.url, "--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", EXAMPLES,
            "--seed", "1", "--suppress-health-check", "all", "--generation-database", "none",
            "--request-timeout", "120",
            # That stream never ends.
            "--exclude-path-regex", "/events$",
        ]  # fmt: skip
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"})
        assert run.returncode == 0, run.stdout[-8_000:] + run.stderr
