"""Progress bars and tables. Whatever came from a user's files is printed as text, never as markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

_UNLIMITED_WIDTH = 10_000


def say(text: str) -> None:
    _console().print(printable(text), soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    columns = (
        Column(printable(name), justify="left" if index < text_columns else "right")
        for index, name in enumerate(headings)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    _console(width=_UNLIMITED_WIDTH).print("", table, "")  # a narrow terminal would cut the numbers short


@contextmanager
def progress(title: str, on_total: Callable[[int], None] | None = None) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes the number done and the total. `on_total` is called once, with the first total."""
    console = Console(stderr=True)
    columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    ) as bar:
        task, tenths_logged = bar.add_task(title, total=None), 0

        def update(done: int, total: int) -> None:
            nonlocal tenths_logged, on_total
            if on_total:
                on_total(total)
                on_total = None
            if console.is_terminal:
                bar.update(task, completed=done, total=total)
            elif total >= 1000 and 10 * done // total != tenths_logged:  # a log file gets ten lines
                tenths_logged = 10 * done // total
                console.print(f"{title} {done:,}/{total:,}", highlight=False)

        yield update


def _console(width: int | None = None) -> Console:
    return Console(markup=False, emoji=False, highlight=False, width=width)


def printable(text: str) -> str:
    """An escape sequence in an id would otherwise be obeyed by the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
