"""A spinner that shows the current stage of a long run on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.spinner import Spinner
lazy from rich.text import Text

lazy from fcaudit.base.formatting import escape_control_characters

INITIAL_DELAY_SECONDS = 1.0
REFRESH_INTERVAL_SECONDS = 0.1

ProgressCallback = Callable[[str], None]


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that sets the stage shown. Nothing is shown unless stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage: None
        return
    stages = ["Starting"]
    stop_event = threading.Event()
    spinner_thread = threading.Thread(target=_run_spinner, args=(stages, stop_event), daemon=True)
    spinner_thread.start()
    try:
        yield stages.append
    finally:
        stop_event.set()
        spinner_thread.join()


def _run_spinner(stages: list[str], stop_event: threading.Event) -> None:
    """After the initial delay, show the last of `stages` until `stop_event` is set."""
    if stop_event.wait(INITIAL_DELAY_SECONDS):
        return
    spinner = Spinner("dots")
    elapsed_seconds = INITIAL_DELAY_SECONDS
    with Live(
        spinner,
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as display:
        while True:
            stage = escape_control_characters(stages[-1])
            spinner.update(text=Text(f"{stage} ({elapsed_seconds:.0f} s)"))
            display.refresh()
            if stop_event.wait(REFRESH_INTERVAL_SECONDS):
                return
            elapsed_seconds += REFRESH_INTERVAL_SECONDS
