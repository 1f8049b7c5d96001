"""The page itself is opened in test_browser.py."""

import subprocess
import sys

from tests.server import ROOT


def test_it_imports_nothing_slow():
    code = "import sys, service.dashboard.standalone; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert "httpx" in loaded.split()
    assert not {"numba", "numpy", "fastapi", "algorithms", "plotly"} & set(loaded.split())
