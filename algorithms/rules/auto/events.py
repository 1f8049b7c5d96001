"""What `auto` tells the user of. The state counts each kind of event, from the first that happens."""

from enum import IntEnum

import numpy as np

from algorithms.numerics.errors import Notice
from algorithms.rules.auto.state import tallied
from algorithms.rules.rule import State


class Event(IntEnum):
    HELD, STUCK, CHANGED, RETURNED = range(4)


_SORTED = Notice(
    "sorted_rows",
    "The rows seem to be sorted by their target, so all of them count alike and the latest are not followed as a "
    "change. `fit`, or a shuffled file, would be more accurate.",
)
_NOTICES = {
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


def note(state: State, event: Event) -> None:
    state.setdefault("events", np.zeros(len(Event)))[event] += 1


def between(before: State, after: State) -> list[Notice]:
    overruled = tallied(after, "overruled")
    found = [_SORTED] if overruled and (not before or overruled > tallied(before, "overruled")) else []
    if "events" in after:
        happened = after["events"] > before.get("events", 0)
        found += [notice for event, notice in _NOTICES.items() if happened[event]]
    return found
