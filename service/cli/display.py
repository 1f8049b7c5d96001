"""Output for people and for scripts. Whatever came from the service is shown as text, never as markup."""

import contextlib
import json
import sys
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn, Task, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from service.cli.failures import in_options, printable, tell

Reply = dict[str, Any]
Stage = Callable[[], Reply | None]
"""Asks the service for the `stage` of its work, and the `share` of that which is done."""
_STAGE_SECONDS = 0.3
_UNWRAPPED = 10_000


def report(options: Namespace, reply: Reply, for_people: Callable[[Reply], None]) -> None:
    if options.json:
        print(json.dumps(reply))
    else:
        for_people(reply)
        warn(reply.get("warnings", ()))


def warn(warnings: Iterable[Reply]) -> None:
    for warning in warnings:
        tell(f"Warning ({warning['code']}): {in_options(warning['detail'])}")


def say(text: str) -> None:
    print(printable(text))


def cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, bool | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, float):
        return f"{value:.6g}"
    return "-" if value is None else str(value)


def table(header: Sequence[object] | None, rows: Sequence[Sequence[object]]) -> None:
    """Columns of numbers are set to the right."""
    drawn = Table(box=box.SIMPLE_HEAD if header else None, show_header=bool(header), show_edge=False, pad_edge=False)
    for at, title in enumerate(header or rows[0]):
        numeric = header and all(type(row[at]) in (int, float, type(None)) for row in rows)
        drawn.add_column(_text(title), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*map(_text, row))
    console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED)
    with console.capture() as captured:
        console.print(drawn)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _text(value: object) -> Text:
    return Text(printable(cell(value)))


class _Amount(DownloadColumn):
    """The bytes sent, and later the share of the service's stage that is done."""

    def render(self, task: Task) -> Text:
        if not task.fields.get("staged"):
            return super().render(task)
        return Text(f"{task.percentage:.0f}%" if task.total else "")


@contextlib.contextmanager
def progress(
    doing: str, size: int | None = None, stage: Stage | None = None
) -> Iterator[Callable[[Iterable[bytes]], Iterator[bytes]]]:
    """A bar, if standard error is a terminal. It counts the bytes that pass through the function that it gives."""
    # The spinner and the clock go on after the last byte, while the service works.
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        _Amount(),
        TimeElapsedColumn(),
    )
    bar = Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, disable=not sys.stderr.isatty()
    )
    task, done = bar.add_task(doing, total=size), threading.Event()

    def follow(stage: Stage) -> None:
        while not done.wait(_STAGE_SECONDS):
            if now := stage():
                # Short of the whole, at which rich would stop the spinner and the clock.
                share = min(now["share"] or 0, 0.99)
                bar.tasks[0].total = None if now["share"] is None else 1
                bar.update(task, description=printable(now["stage"]), completed=share, staged=True)

    def counted(pieces: Iterable[bytes]) -> Iterator[bytes]:
        for piece in pieces:
            yield piece
            bar.advance(task, len(piece))
        bar.tasks[0].total = bar.tasks[0].finished_time = None
        if stage is not None and not bar.disable:
            threading.Thread(target=follow, args=[stage], daemon=True).start()

    with bar:
        try:
            yield counted
        finally:
            done.set()
