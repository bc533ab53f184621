"""The command on a pseudo-terminal."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest
from helpers import EXAMPLE_PATH, FCAUDIT_COMMAND


def start_on_terminal(*arguments, **environment):
    """Start fcaudit on a pseudo-terminal. Return the process and the primary file descriptor."""
    primary_fd, secondary_fd = pty.openpty()
    base_environment = dict(os.environ, TERM="xterm")
    base_environment.pop("NO_COLOR", None)
    process = subprocess.Popen(
        [*FCAUDIT_COMMAND, *arguments],
        stdin=subprocess.PIPE,
        stdout=secondary_fd,
        stderr=secondary_fd,
        env=base_environment | environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    os.close(secondary_fd)
    return process, primary_fd


def read_terminal(terminal_fd, until=None):
    """Return the bytes read from `terminal_fd` until they contain `until` or it is closed."""
    output = b""
    with suppress(OSError):
        while until is None or until not in output:
            chunk = os.read(terminal_fd, 4096)
            if not chunk:
                break
            output += chunk
    return output


@pytest.mark.parametrize(("environment", "expects_color"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_output_has_color_unless_no_color_is_set(environment, expects_color):
    process, terminal_fd = start_on_terminal("score", EXAMPLE_PATH, **environment)
    report = read_terminal(terminal_fd).split(b"Scored")[1]
    assert (process.wait(), b"\x1b[1" in report) == (0, expects_color)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_long_run_shows_progress_and_cleans_up_on_signal(signal_number):
    os.mkdir("scratch")
    process, terminal_fd = start_on_terminal(
        "score", "-", "--scratch", "scratch", "--output", "report.json"
    )
    assert b"Reading (" in read_terminal(terminal_fd, until=b"Reading (")
    assert os.listdir("scratch")
    process.send_signal(signal_number)
    assert b"Traceback" not in read_terminal(terminal_fd)
    assert (process.wait(10), os.listdir(), os.listdir("scratch")) == (130, ["scratch"], [])
