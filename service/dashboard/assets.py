"""What the served dashboard and the standalone page share."""

from importlib.metadata import distribution
from pathlib import Path

POLICY = (
    "default-src 'none'; base-uri 'none'; form-action 'none'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"
)
"""The Content-Security-Policy, apart from scripts and connections. Plotly writes style elements and attributes."""


def plotly_script() -> Path:
    """Found without importing plotly, which is slow."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js")))
