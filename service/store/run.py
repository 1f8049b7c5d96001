"""Learning rows of which some may be bad: those before the first bad one, or all but the bad ones."""

from dataclasses import dataclass, field

from algorithms.data.rows import Rows
from algorithms.numerics.arrays import Floats
from algorithms.numerics.errors import InvalidInput, Notice, RowError
from service.store.record import Record, Step
from service.store.skipping import refusals

MAX_CAUSES = 10


@dataclass
class Run:
    """One version's steps, and what became of their rows. Errors count rows from the run's start."""

    record: Record
    skip: bool
    any_cause: bool = False
    """Whether a row is also bad if it meets a limit, or anything else that would otherwise end the request."""
    steps: list[Step] = field(default_factory=list)
    rows: int = 0
    learned: int = 0
    outcomes: list[Floats] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    causes: list[RowError] = field(default_factory=list)
    """Of the first few that were skipped."""
    error: RowError | None = None
    """The row at which it stopped."""
    last_error: RowError | None = None
    last: Rows | None = None
    """The rows learned last, unless one has been passed over since."""

    def learn(self, step: Step) -> None:
        if step.rows is None or self.error is not None:
            return
        whole = slice(0, len(step.rows))
        for error in refusals(
            whole.stop, lambda part: self.step(step if part == whole else step.cut(part)), self.any_cause
        ):
            self.fail(error)
            if not self.skip:
                return

    def step(self, step: Step) -> None:
        self.record, learned = self.record.after(step, self.record.version + (not self.steps))
        self.steps.append(step)
        if learned is not None:
            self.rows += len(learned.outcomes)
            self.learned += len(learned.outcomes)
            self.outcomes.append(learned.outcomes)
            self.notices += learned.notices
            self.last = step.rows

    def fail_all(self, count: int, error: InvalidInput) -> None:
        for _ in range(count):
            if self.error is None:
                self.fail(error)

    def fail(self, error: InvalidInput) -> None:
        """The next row is bad."""
        self.last_error = RowError(error.detail, self.rows, code=error.code)
        if not self.skip:
            self.error = self.last_error
            return
        if len(self.causes) < MAX_CAUSES:
            self.causes.append(self.last_error)
        self.skipped.append(self.rows)
        self.rows += 1
        self.last = None
