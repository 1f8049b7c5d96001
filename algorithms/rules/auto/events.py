"""What `auto` tells the user of. The state counts each kind of event, from the first that happens."""

from enum import IntEnum

import numpy as np

from algorithms.numerics.errors import Notice
from algorithms.rules.rule import State


class Event(IntEnum):
    SORTED, HELD, STUCK, CHANGED, RETURNED = range(5)


_NOTICES = {
    Event.SORTED: Notice(
        "sorted_rows",
        "The rows seem to be sorted by their target, so all of them count alike and the latest are not followed as a "
        "change. `fit`, or a shuffled file, would be more accurate.",
    ),
    Event.HELD: Notice(
        "outlier_held",
        "A row holds a value far beyond any before it. It is learned if more like it come, and not if it was a glitch.",
    ),
    Event.STUCK: Notice(
        "outlier_dropped", "A run of rows repeated a value far beyond any before it, and is not learned."
    ),
    Event.CHANGED: Notice("restarted", "The rows have changed so much that the model now goes by the latest alone."),
    Event.RETURNED: Notice("restarted", "The rows are as they were before the last change, and so is the model."),
}


def note(state: State, event: Event, times: float = 1) -> None:
    state.setdefault("events", np.zeros(len(Event)))[event] += times


def between(before: State, after: State) -> list[Notice]:
    if "events" not in after:
        return []
    return [_NOTICES[Event(event)] for event in np.flatnonzero(after["events"] > before.get("events", 0)).tolist()]
