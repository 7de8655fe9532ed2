"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Callable[[str, float], None] | None]:
    """Gives a function to tell what is being done and the share that lies behind, or None."""
    if not wanted:
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    # In a log there is no bar to redraw, so its last state is left standing.
    with Progress(*columns, console=console, transient=console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task("Reading the table", total=1.0)
        yield lambda doing, share: bar.update(task, description=doing, completed=share)
        bar.update(task, description="Fitted", completed=1.0)
