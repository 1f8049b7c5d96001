"""What has become of a model's remembered predictions, for its summary."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from algorithms.data.rows import Rows, spell
from algorithms.numerics.errors import Notice

_ALIKE = 5
"""Labels, all the same, from which the summary warns."""


class LabelCounts(Struct, frozen=True, omit_defaults=True):
    labelled: int = 0
    defaulted: int = 0
    skipped: int = 0
    """Rows that could not be learned when their window ended."""
    cause: str = ""
    """The code of the last of those."""
    cut_short: int = 0
    values: tuple[str, ...] = ()
    """The first two that differ, of the labels that came without a window."""

    def with_labels(self, targets: Iterable[Rows]) -> "LabelCounts":
        """After these rows, one to a block, were learned as their labels came."""
        values, count = dict.fromkeys(self.values), 0
        for row in targets:
            count += 1
            if len(values) < 2:
                values[_spelled(row)] = None
        return replace(self, labelled=self.labelled + count, values=tuple(values))

    def notices(self, has_window: bool) -> list[Notice]:
        found = []
        if not has_window and len(self.values) == 1 and self.labelled >= _ALIKE:
            detail = (
                f"All {self.labelled:,} late labels are the same, so the model and its metrics see one outcome only. "
                'If no label means the other outcome, give the spec "labels": {"window": SECONDS, "default": THAT}.'
            )
            found.append(Notice("one_sided_labels", detail))
        if self.skipped:
            detail = (
                f"Rows that could not be learned when their window ended: {self.skipped:,}. Last cause: {self.cause}."
            )
            found.append(Notice("unlearned_rows", detail))
        if self.cut_short:
            detail = f"Windows that ended early, to make room: {self.cut_short:,}. Raise VERMIS_MAX_PENDING."
            found.append(Notice("windows_cut_short", detail))
        return found


def _spelled(row: Rows) -> str:
    if row.labels is not None:
        return spell(row.labels.values()[row.labels.codes[0]])
    assert row.y is not None
    return str(row.y.tolist())
