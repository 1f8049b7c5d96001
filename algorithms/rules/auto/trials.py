"""Rows that break with the past: a glitch, a rare large value, or a lasting change. Only the next rows tell which.

A wild value, or a leap in the errors, opens a trial, during which rows are kept. Wild ones are scored but not learned.

- If the wild values end, their rows are held back. They count in full once a value like them comes again, since that
  shows a heavy tail. A reading that was stuck at one value never counts.
- If a model that knows only the trial's rows does far better on them, it takes over. The former model lies dormant,
  is tried again now and then, and comes back if it does better.
"""

import numpy as np

from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import RowError
from algorithms.objectives.family import Link
from algorithms.objectives.losses import losses
from algorithms.rules.auto import kept
from algorithms.rules.auto.core import Core
from algorithms.rules.auto.events import Event, note
from algorithms.rules.auto.kept import Kept
from algorithms.rules.auto.state import TINY, TRACKERS, outputs_of, owned, table_of, tally_of, terms_of
from algorithms.rules.rule import State

TRIAL_ROWS = 24
"""Few enough that a change costs little, and enough to tell one. While the errors stay high, a trial goes on for up to
`MOST_KEPT` rows, which a model of more terms needs."""
MOST_KEPT = 4 * TRIAL_ROWS
FORMER = "former "
"""Before the names of the dormant model's arrays."""
_FAR_BETTER = 4.0
"""The ratio of losses at which a new model takes over."""
_EXPLAINED = 0.1
"""A target that only rises is taken for a meter's if it moves in this part of the rows, and the terms explain it to
within this part of its spread."""


class Trial:
    """The verdicts on one state, which it changes."""

    def __init__(self, core: Core, state: State) -> None:
        self._core, self._state = core, state
        self._family, self._shape = core.family, (len(table_of(state)), len(state["outputs"]))

    def wild(self, row: Kept) -> Kept:
        """The row, marked with its wildest value."""
        _, place, value = kept.wildest(self._state, row, self._core.settings.least_scale, self._family.classifies)
        return row._replace(place=place, value=value)

    def judge(self, rows: list[Kept]) -> list[Kept]:
        """Act on the trial's rows if they decide it. Returns the rows to go on keeping."""
        state, run, tally = self._state, [row for row in rows if row.place], tally_of(self._state)
        if run and not rows[-1].place:
            if kept.is_stuck(run):
                note(self._state, Event.STUCK)
            else:
                self.hear(run)
            return []
        if 0 < len(run) < TRIAL_ROWS:
            note(self._state, Event.HELD)
            return run
        if len(rows) % TRIAL_ROWS:
            return rows
        if tally["rows"] == len(rows) and not run:
            self._judge_first(rows)
        elif not (self._returns(rows) or self._restarts(rows)):
            if run:
                self._learn_all_but_a_glitch(state, run)
            elif len(rows) < MOST_KEPT and self._is_high(rows):
                return rows
            tally["record"] = max(tally["record"], tally["burst"])
        return []

    def hear(self, run: list[Kept]) -> None:
        """Learn those of a run of wild rows, and of the rows held back, that no longer stand alone."""
        state, classifies = self._state, self._family.classifies
        held = kept.load(state, "held")

        def far(row: Kept) -> float:
            return kept.wildest(state, row, self._core.settings.least_scale, classifies)[0]

        verdicts = list(zip(held + run, kept.vouched(held, run, far) + kept.vouched(run, held, far), strict=True))
        if freed := [row for row, counts in verdicts if counts]:
            self._replay(state, freed)
        kept.store(state, "held", [row for row, counts in verdicts if not counts][-TRIAL_ROWS:])

    def _is_high(self, rows: list[Kept]) -> bool:
        """Whether the later half of the rows have twice the usual loss, which is about g²/2h."""
        outputs = outputs_of(self._state)
        usual = (outputs["noise"] / np.maximum(outputs["curvature"], TINY)).sum()
        return bool(np.mean([row.miss for row in rows[len(rows) // 2 :]]) > usual)

    def _judge_first(self, rows: list[Kept]) -> None:
        """Start again without any of a model's first rows that the others show to be wild; and under a log link, from a
        positive target, since a 0 says nothing of the units."""
        first = next((at for at, row in enumerate(rows) if self._family.link is not Link.LOG or all(row.y)), 0)
        rows = [rows[first], *rows[:first], *rows[first + 1 :]]
        if first or kept.early_glitch(rows, self._family.classifies) is not None:
            self._learn_all_but_a_glitch(self._core.start(*self._shape), rows)

    def _learn_all_but_a_glitch(self, state: State, rows: list[Kept]) -> None:
        """Have `state`, which may be a new one, learn the rows and take over."""
        odd = kept.early_glitch(rows, self._family.classifies)
        self._replay(state, [row for at, row in enumerate(rows) if at != odd])
        self._state.update(state)
        if odd is not None:
            self.hear([self.wild(rows[odd])])
            note(self._state, Event.HELD)

    def _returns(self, rows: list[Kept]) -> bool:
        state = self._state
        if not (former := dormant(state)):
            return False
        former, rows = self._core.grow(former, *self._shape), kept.after_the_turn(rows, self._family.classifies)
        batch = kept.as_batch(rows, state)
        misses = losses(self._family, batch.y, self._core.predictor(former).scores(batch.x))
        returns = bool(misses.sum() < sum(row.miss for row in rows))
        if returns or tally_of(state)["rows"] > tally_of(former)["rows"]:
            for name in dormant(state):
                del state[FORMER + name]
        if returns:
            self._replay(former, rows)
            state.update(former)
            note(self._state, Event.RETURNED)
        return returns

    def _restarts(self, rows: list[Kept]) -> bool:
        state, late = self._state, rows[len(rows) // 2 :]
        tally, outputs = tally_of(state), outputs_of(state)
        deviations = np.sqrt(outputs["square"] / tally["clock"])
        # Between its large values, a heavy tail is better predicted by a model that has never seen one. So the errors
        # must still be high, or the target must have left its usual range.
        moved = not self._family.classifies and (
            self._is_high(rows)
            or (np.abs(np.mean([row.y for row in late], axis=0) - outputs["center"]) > deviations).any()
        )
        moves = outputs["rises"] + outputs["falls"]
        meter = ((outputs["miss"] < _EXPLAINED * deviations) & (moves > _EXPLAINED * tally["rows"])).all()
        # A large model could not be kept, and is given up only for a target that it could not learn unharmed.
        small = np.count_nonzero(terms_of(state)["square"]) * table_of(state).shape[1] <= Core.most_sums
        if not (late[0].place or moved) or tally["sorted"] or not (small or late[0].place < 0):
            return False
        fresh, rows = self._core.start(*self._shape), kept.after_the_turn(rows, self._family.classifies)
        misses = losses(self._family, np.array([row.y for row in rows]), self._replay(fresh, rows))
        if not _FAR_BETTER * misses[-len(late) :].sum() < sum(row.miss for row in late):
            return False
        if tally["monotone"] and not meter:
            # This may yet prove to be a sorted file, so nothing is forgotten. The trackers serve until it does.
            lead = np.eye(TRACKERS, TRACKERS + 1) + np.eye(TRACKERS + 1)[-1]
            outputs["evidence"] += np.multiply.outer(outputs["square"] * len(rows), lead)
            outputs["trust"], tally["record"] = 1.0, tally["burst"]
            return True
        if small and (not (former := dormant(state)) or tally_of(former)["rows"] < tally["rows"]):
            state.update({FORMER + name: state[name] for name in fresh})
        state.update(fresh)
        note(self._state, Event.CHANGED)
        return True

    def _replay(self, state: State, rows: list[Kept]) -> Floats:
        """Have `state` learn kept rows, whatever they hold. Returns their scores."""
        batch, scores = kept.as_batch(rows, self._state), np.empty((len(rows), self._shape[1]))
        owned(state)
        try:
            self._core.run(state, batch, 0, len(rows), scores, False, False)
        except RowError as error:
            raise RowError(error.detail, code=error.code) from None
        return scores


def dormant(state: State) -> State:
    return {name.removeprefix(FORMER): array for name, array in state.items() if name.startswith(FORMER)}
