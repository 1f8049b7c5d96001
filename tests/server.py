"""The real service, as a process on a free loopback port."""

import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import httpx

from tests.forks import Fork

ROOT = Path(__file__).parent.parent
SERVICE = sys.executable, "-m", "service"


class Server:
    """`vermis serve` with these options, and with settings such as max_features=10 as variables."""

    usual_command = SERVICE
    """The tests have none, which makes it a `Fork`."""

    def __init__(self, *options, command=None, **settings):
        command = command or self.usual_command
        self._launch = functools.partial(subprocess.Popen, stderr=subprocess.STDOUT) if command else Fork
        self._command = [*command, "serve", "--port", "0", *map(str, options)]
        self._environment = os.environ | {f"VERMIS_{name.upper()}": str(value) for name, value in settings.items()}
        self._token = settings.get("token")
        self.start()

    def start(self):
        """Also after `stop` or `kill`, and then on the same port."""
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = self._launch(self._command, stdout=self._output, env=self._environment, cwd=ROOT)
        self._wait(lambda: re.search(r"http://\S+:(\d+)\n", self.log))
        self.port = int(re.search(r"http://\S+:(\d+)\n", self.log)[1])
        self._command[self._command.index("--port") + 1] = str(self.port)
        self.url = f"http://127.0.0.1:{self.port}"
        headers = {"authorization": f"Bearer {self._token}"} if self._token else {}
        self.client = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False)
        self._wait(lambda: self.client.get("/readyz").status_code == 200)

    def compiled(self):
        """Wait until nothing is left to compile, as a measurement must."""
        self._wait(lambda: '"event": "compiled"' in self.log)
        return self

    @property
    def log(self):
        return os.pread(self._output.fileno(), 1 << 24, 0).decode()

    def model(self, algorithm="linear_regression", **spec):
        """Create a model under a new ID, and return its path."""
        path = f"/v1/models/m{uuid.uuid4().hex[:12]}"
        response = self.client.put(path, json={"algorithm": algorithm, **spec})
        assert response.status_code == 201, response.text
        return path

    def get(self, path, **params):
        return _json(self.client.get(path, params=params))

    def post(self, path, body=None, content_type="text/csv", **params):
        """The reply to a body that is JSON, or text or bytes of `content_type`. It must succeed."""
        return _json(self.send(path, body, content_type, **params))

    def send(self, path, body=None, content_type="text/csv", **params):
        if isinstance(body, dict | list | None):
            return self.client.post(path, json=body, params=params)
        return self.client.post(path, content=body, params=params, headers={"content-type": content_type})

    def stop(self, how=signal.SIGTERM):
        """End the process, and return all that it wrote."""
        self.process.send_signal(how)
        self.process.wait(60)
        self.client.close()
        log = self.log
        self._output.close()
        return log

    def kill(self):
        return self.stop(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if not self._output.closed:
            log = self.stop()
            assert "request_failed" not in log, log

    def _wait(self, condition):
        deadline = time.monotonic() + 300
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.send_signal(signal.SIGKILL)
                self.process.wait(60)
                with self._output:
                    raise RuntimeError(self.log)
            time.sleep(0.02)


def _json(response):
    assert response.is_success, response.text
    return response.json()
