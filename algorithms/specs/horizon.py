"""How late a stream's labels come."""

from typing import Annotated

from pydantic import Field

DEFAULT_HORIZON = 400
"""Long enough that copying the last label gains nothing, and short enough that a drift is seen within a few hundred."""

Horizon = Annotated[
    int,
    Field(
        ge=1,
        le=10**9,
        description="How many rows ahead `auto` and `adaptive` should be good at. The default suits labels that come "
        "late; 1 is for a stream in which each label comes before the next prediction.",
    ),
]
