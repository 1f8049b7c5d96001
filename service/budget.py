"""The one memory budget. Work claims bytes before it allocates them, and waits its turn while others hold them.

A fit learns what it needs only as it goes, so claims grow. When all that hold memory wait for more, the youngest is
refused, and the rest go on.
"""

import threading
import time

from algorithms.numerics.errors import Cancelled, Unavailable

UNCOUNTED = 1 << 20
"""Work that needs no more than this never waits."""
PATIENCE = 120.0
MAX_WAITING = 16
"""Each holds a thread while it waits, and `threads` has twice as many for small bodies."""
_SMALL_SHARE, _SPARE_SHARE = 1 / 32, 1 / 8
"""Small claims do not queue, and have some room beyond the budget, so that a fit that fills it does not stop them."""
_POLL = 0.1


class Budget:
    def __init__(self, total: int) -> None:
        self.total = total
        self.held: dict[Claim, float] = {}
        """Oldest first."""
        self.waiting: dict[Claim, float] = {}
        self._changed = threading.Condition()

    def grow(self, claim: "Claim", size: float) -> None:
        """Wait until the claim can have this many bytes. No claim is larger than the budget."""
        size, deadline = min(size, self.total), time.monotonic() + PATIENCE
        with self._changed:
            if size <= self.held.get(claim, UNCOUNTED):
                return
            self.waiting[claim] = size
            try:
                while not self._may_have(claim):
                    if claim.stop is not None and claim.stop.is_set():
                        raise Cancelled("The client left while its work waited for memory.")
                    if self._is_in_the_way(claim) or time.monotonic() > deadline:
                        raise Unavailable(
                            "Other work holds the memory that this needs. Send it again later, or raise "
                            "VERMIS_MAX_MEMORY.",
                            code="busy",
                        )
                    self._changed.wait(_POLL)
                self.held[claim] = size
            finally:
                del self.waiting[claim]
                self._changed.notify_all()

    def shrink(self, claim: "Claim", size: float) -> None:
        with self._changed:
            if size > UNCOUNTED and claim in self.held:
                self.held[claim] = min(size, self.held[claim])
            else:
                self.held.pop(claim, None)
            self._changed.notify_all()

    def _may_have(self, claim: "Claim") -> bool:
        sizes, small = (self.held | {claim: self.waiting[claim]}).values(), _SMALL_SHARE * self.total
        if sum(sizes) > (1 + _SPARE_SHARE) * self.total:
            return False
        if self.waiting[claim] <= small:
            return True
        has_turn = claim in self.held or claim is next(iter(self.waiting))
        return has_turn and sum(size for size in sizes if size > small) <= self.total

    def _is_in_the_way(self, claim: "Claim") -> bool:
        if list(self.waiting).index(claim) >= MAX_WAITING:
            return True
        all_wait = self.held.keys() <= self.waiting.keys() and not any(map(self._may_have, self.waiting))
        return all_wait and claim is next(reversed(self.held), None)


class Claim:
    """One request's share: the sum of what its steps have asked for, or a first estimate while that is more."""

    def __init__(self, budget: Budget, stop: threading.Event | None = None) -> None:
        self._budget, self.stop = budget, stop
        self._needs: dict[str, float] = {}

    def expect(self, size: float) -> None:
        if size > UNCOUNTED:
            self._budget.grow(self, size)

    def need(self, size: float, what: str) -> None:
        """A step that asks again replaces its earlier figure."""
        self._needs[what] = size
        self.expect(sum(self._needs.values()))

    def keep(self, size: float) -> None:
        """Give back all but this many bytes."""
        self._needs.clear()
        if self in self._budget.held:
            self._budget.shrink(self, size)
