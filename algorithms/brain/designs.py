"""The design of a conditioning experiment: groups, their phases and their trials; and the classic designs."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from algorithms.numerics.options import Options

_CUE = r"[A-Z][a-z0-9]{0,15}"
_TRIAL = rf"^((?:{_CUE}){{1,8}})(\+(?:[0-9]{{1,3}}(?:\.[0-9]{{1,6}})?)?|-|\?)$"

Title = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9 _.+-]{0,63}$")]
Preset = Literal[
    "acquisition",
    "extinction",
    "blocking",
    "overshadowing",
    "conditioned-inhibition",
    "overexpectation",
    "negative-patterning",
]


class Trial(NamedTuple):
    cues: tuple[str, ...]
    outcome: float | None
    """None for a probe."""

    @staticmethod
    def parse(text: str) -> "Trial":
        found = re.match(_TRIAL, text)
        assert found is not None
        cues, mark = found.groups()
        outcome = None if mark == "?" else 0.0 if mark == "-" else float(mark[1:] or 1)
        return Trial(tuple(sorted(set(re.findall(_CUE, cues)))), outcome)


class Phase(Options):
    trials: list[Annotated[str, Field(pattern=_TRIAL)]] = Field(
        min_length=1,
        max_length=100,
        description="Cues, each starting with a capital, and then `+` for the outcome (`+0.5` for another size), "
        "`-` for none, or `?` for a probe, which teaches nothing.",
        examples=[["A+", "AB-", "B?"]],
    )
    repeats: int = Field(1, ge=1, le=100_000, description="How many times the list is run.")
    shuffle: bool = Field(False, description="Run the list in a new random order each time.")


class Group(Options):
    name: Title = "experimental"
    phases: list[Phase] = Field(min_length=1, max_length=20)
    granule: bool = Field(False, description="Recode the cues through a granule layer, so compounds are new stimuli.")


def _group(name: str, *phases: str, repeats: int = 50, granule: bool = False) -> Group:
    return Group(name=name, phases=[Phase(trials=each.split(), repeats=repeats) for each in phases], granule=granule)


PRESETS: dict[Preset, list[Group]] = {
    "acquisition": [_group("experimental", "A+")],
    "extinction": [_group("experimental", "A+", "A-")],
    "blocking": [_group("experimental", "A+", "AB+"), _group("control", "C+", "AB+")],
    "overshadowing": [_group("experimental", "AB+"), _group("control", "B+")],
    "conditioned-inhibition": [_group("experimental", "A+ AX-", repeats=200)],
    "overexpectation": [_group("experimental", "A+ B+", "AB+"), _group("control", "A+ B+", "A+ B+")],
    "negative-patterning": [
        _group("elemental", "A+ B+ AB-", repeats=150),
        _group("granule", "A+ B+ AB-", repeats=150, granule=True),
    ],
}
