"""The dashboard: static files that use only the public API."""

from pathlib import Path

STATIC = Path(__file__).with_name("static")
