"""What a long command shows on standard error."""

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress


def messages() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bars(console: Console, hidden_by_rows: bool, auto_refresh: bool = True) -> Progress:
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    quiet = not console.is_terminal or hidden_by_rows
    return Progress(*columns, console=console, auto_refresh=auto_refresh, redirect_stdout=False, disable=quiet)
