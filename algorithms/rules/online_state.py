"""A rule's state as a value: learning gives a new version and leaves the old one readable."""

import numpy as np
from msgspec import Struct
from scipy.sparse import csr_array

from algorithms.numerics.arrays import NO_INDICES, Floats, Ints, Terms, dense
from algorithms.numerics.errors import require
from algorithms.numerics.limits import Limits
from algorithms.predictors.linear import Predictor
from algorithms.rules.rule import KEPT_ROWS, Batch, Fitted, Rule, State
from algorithms.rules.term_table import TermTable


class OnlineState(Struct):
    shared: State
    table: TermTable | None
    """`terms`, for a rule that costs O(non-zeros)."""
    width: int
    outputs: int

    @staticmethod
    def of(state: State, width: int, outputs: int) -> "OnlineState":
        shared = {name: array for name, array in state.items() if name != "terms"}
        return OnlineState(shared, TermTable(state["terms"]) if "terms" in state else None, width, outputs)

    @staticmethod
    def resumed(rule: Rule, fitted: Fitted, width: int, outputs: int, limits: Limits) -> "OnlineState":
        check_size(rule, width, outputs, limits, fitted)
        return OnlineState.of(rule.resume(fitted), width, outputs)

    def state(self, rows: Ints | None = None) -> State:
        return self.shared if self.table is None else {**self.shared, "terms": self.table.take(rows)}

    def without_rows(self) -> "OnlineState":
        shared = {name: array for name, array in self.shared.items() if not name.startswith(KEPT_ROWS)}
        return OnlineState(shared, self.table, self.width, self.outputs)

    def grown(self, rule: Rule, batch: Batch, outputs: int, limits: Limits) -> "OnlineState":
        """With room for the batch's terms, and for `outputs`."""
        width = batch.x.shape[1]
        check_size(rule, width, outputs, limits, self.shared)
        if self.table is None:
            state = rule.grow(self.shared, width, outputs)
            if len(new := batch.numeric[batch.numeric >= self.width]):
                rule.backfill(state, new, dense(batch.x[:1])[0, new])
            return OnlineState.of(state, width, outputs)
        wider = OnlineState(self.shared, self.table.edit(width, NO_INDICES)[0], width, self.outputs)
        return (
            wider
            if outputs == self.outputs
            else OnlineState.of(rule.grow(wider.state(), width, outputs), width, outputs)
        )

    def learn(self, rule: Rule, batch: Batch) -> tuple["OnlineState", Floats]:
        shared = {name: array.copy() for name, array in self.shared.items()}
        if self.table is None:
            return OnlineState(shared, None, self.width, self.outputs), rule.learn(shared, batch)
        table, terms = self.table.edit(self.width, None if isinstance(batch.x, np.ndarray) else batch.x.indices)
        shared["terms"] = terms
        scores = rule.learn(shared, batch)
        if (learned := shared.pop("terms")) is not terms:
            table = TermTable(learned)
        return OnlineState(shared, table, self.width, self.outputs), scores

    def narrowed(self, rule: Rule, x: Terms) -> tuple[Predictor, Terms] | None:
        """A predictor for just the terms that sparse rows hold, and the rows in those terms, if that is less work."""
        if self.table is None or isinstance(x, np.ndarray) or 4 * x.nnz > self.width:
            return None
        terms, indices = np.unique(x.indices, return_inverse=True)
        narrow = csr_array((x.data, indices.astype(np.int32), x.indptr), (x.shape[0], len(terms)))
        return rule.predictor(self.state(terms)), narrow

    def check(self, rule: Rule, limits: Limits) -> None:
        check_size(rule, self.width, self.outputs, limits)
        require(
            "terms" not in self.shared and (self.table is None or self.table.length == self.width), "the rule's terms"
        )
        state = self.state()
        require(not any(np.isnan(array).any() for array in state.values()), "the rule's state is not a number")
        rule.check(state, self.width, self.outputs)


def check_size(rule: Rule, width: int, outputs: int, limits: Limits, start: Fitted | State | None = None) -> None:
    size = rule.size(width, outputs) if start is None else rule.size_after(start, width, outputs)
    # A commit holds the old version, the new, and three copies on the way to a snapshot.
    limits.check_memory(5 * size, f"Learning {width:,} terms by {outputs:,} outputs online")
