"""The pinned requirements."""

from packaging.requirements import Requirement

from tests.server import ROOT


def pins(name):
    """Versions by package in requirements/NAME.txt, for this Python and platform."""
    lines = map(Requirement, (ROOT / "requirements" / f"{name}.txt").read_text().splitlines())
    return {
        line.name: str(line.specifier).removeprefix("==") for line in lines if not line.marker or line.marker.evaluate()
    }
