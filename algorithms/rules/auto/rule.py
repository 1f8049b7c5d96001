"""`auto`: one rule for every family, with nothing to tune. It has three parts, each for one kind of stream.

- Steady rows: `settled` weights that never forget. In a narrow model they are solved for from `exact` sums.
- Gradual change: trackers, which serve only as far as they have helped `horizon` rows ahead. See `drift`.
- Glitches and sudden change: `trials`, which `watch` and the fence on each value open.
"""

import numpy as np

from algorithms.numerics.arrays import Floats, dense
from algorithms.numerics.errors import Notice, require
from algorithms.objectives.losses import losses
from algorithms.predictors.linear import Linear
from algorithms.rules.auto import events, kept, loop
from algorithms.rules.auto.core import Core
from algorithms.rules.auto.state import table_of, tallied, tally_of, terms_of
from algorithms.rules.auto.trials import FORMER, MOST_KEPT, TRIAL_ROWS, Trial, dormant
from algorithms.rules.rule import KEPT_ROWS, Batch, State

_NEVER, _MOST_MISS = 1 << 62, 1e300


class Auto(Core):
    revision = 2

    def grow(self, state: State, width: int, outputs: int) -> State:
        grown = super().grow(state, width, outputs)
        others = (*KEPT_ROWS, "events", FORMER)
        grown |= {name: array for name, array in state.items() if name.startswith(others)}
        return dict(sorted(grown.items()))

    def learn(self, state: State, batch: Batch) -> Floats:
        scores, done, names = np.empty((len(batch.y), len(state["outputs"]))), 0, [*state]
        while done < len(scores):
            done = self._advance(state, batch, done, scores)
        # In one order, so that the stored bytes do not depend on how the rows were cut.
        for name in sorted(state) if [*state] != names else ():
            state[name] = state.pop(name)
        return scores

    def _advance(self, state: State, batch: Batch, start: int, scores: Floats) -> int:
        """Learn as far as the next row at which something has to be decided."""
        rows, trial, asleep = int(tallied(state, "rows")), kept.places(state, "trial"), FORMER + "tally" in state
        # What is held back or dormant is heard again each time the rows have doubled, and halfway there.
        pace = max(1 << rows.bit_length() >> 2, 32) if asleep or "held heads" in state else _NEVER
        count = due = pace - rows % pace
        if trying := bool(trial) or rows == 0 or (asleep and due == pace):
            count = 1 if trial and trial[-1] else min(due, TRIAL_ROWS - len(trial) % TRIAL_ROWS)
        stop, why = self.run(state, batch, start, min(start + count, len(scores)), scores, True, not trying)
        if why == loop.WILD and _faulty_terms(state):
            scores[stop] = self.predictor(state).scores(dense(batch.x[stop : stop + 1]))[0]
        first = start if trying else stop - (why == loop.LEAPT)
        stop += why == loop.WILD
        if first < stop:
            self._keep(
                state, batch, range(first, stop), scores[first:stop], trial, rows == len(trial), why == loop.WILD
            )
        if "held heads" in state and tallied(state, "rows") == rows + due:
            Trial(self, state).hear([])
        return stop

    def _keep(
        self, state: State, batch: Batch, rows: range, scores: Floats, trial: list[float], opening: bool, wild: bool
    ) -> None:
        """Add rows to the trial, of which the last may be `wild`, and judge it if it may be decided."""
        y, calm = batch.y[rows.start : rows.stop], not (wild or any(trial))
        y = y + self.family.link.mean(scores) if batch.is_error else y
        misses = [0.0] * len(y) if opening and calm else np.minimum(losses(self.family, y, scores), _MOST_MISS).tolist()
        if not (new := kept.from_batch(state, batch, rows, y, misses)):
            return
        if calm and (len(trial) + len(new)) % TRIAL_ROWS:
            kept.add(state, "trial", new)
        else:
            judge = Trial(self, state)
            new[-1] = judge.wild(new[-1]) if wild else new[-1]
            kept.store(state, "trial", judge.judge(kept.load(state, "trial") + new))

    def predictor(self, state: State) -> Linear:
        linear = super().predictor(state)
        if "trial heads" in state:
            linear.weights[_faulty_terms(state)] = 0.0
        return linear

    def notices(self, before: State, after: State) -> list[Notice]:
        return events.between(before, after)

    def late_errors(self, state: State, errors: Floats) -> Floats:
        if FORMER + "tally" in state:
            # The errors up to the end of the last trial were another model's.
            errors = errors[-max(int(tallied(state, "rows")) - TRIAL_ROWS, TRIAL_ROWS) :]
        return super().late_errors(state, errors)

    def check(self, state: State, width: int, outputs: int) -> None:
        classes = max(outputs, 2) * self.family.classifies
        own = {name: array for name, array in state.items() if not name.startswith(FORMER)}
        for group in "trial", "held":
            if f"{group} heads" in own:
                kept.check(state, group, MOST_KEPT, width, 1 if classes else outputs, classes)
                kept.store(own, group, [])
        require("events" not in own or own.pop("events").shape == (len(events.Event),), "the rule's events")
        self._check_own(own, width, outputs)
        if former := dormant(state):
            shape = len(table_of(former)), len(former["outputs"])
            require(shape[0] <= width and 0 < shape[1] <= outputs, "the former model")
            self._check_own(former, *shape)

    def _check_own(self, state: State, width: int, outputs: int) -> None:
        if "classes" in state and state["classes"].shape == (0, 0, 0):
            state = state | {"classes": self.start(width, outputs).get("classes", state["classes"])}
        super().check(state, width, outputs)
        tally, places = tally_of(state), terms_of(state)["place"]
        require(np.isfinite(state["tally"]).all(), "the rule's tallies")
        require(0 <= tally["rows"] < _NEVER and tally["rows"] % 1 == 0, "the rows")
        places = np.sort(places[places != 0])
        require(np.array_equal(places, 1 + np.arange(min(tally["numeric"], len(table_of(state))))), "the numeric terms")


def _faulty_terms(state: State) -> list[int]:
    """Those that a narrow model leaves out of its scores, since they are wild in a run of rows that still goes on."""
    places = kept.places(state, "trial") if "gram" in state else []
    return sorted({int(place) - 1 for place in places if place >= 1}) if len(places) > 1 and all(places) else []


class Adaptive(Auto):
    """`auto` as it is for a wide model, at any width."""

    most_sums = 0
