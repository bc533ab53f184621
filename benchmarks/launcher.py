"""Run a command and print its resource usage as JSON: python launcher.py TIMEOUT COMMAND...

A child's peak memory starts at that of its parent, so this small process has to start the command.
The command is killed after TIMEOUT seconds. Its standard output is discarded.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress

MAXRSS_UNITS_PER_MB = 1024**2 if sys.platform == "darwin" else 1024


def run_command(command: list[str], timeout_seconds: float) -> dict[str, float]:
    """Return the wall time, peak memory and exit code of `command`, given `timeout_seconds`."""
    redirect_stdout = (os.POSIX_SPAWN_OPEN, sys.stdout.fileno(), os.devnull, os.O_WRONLY, 0)
    start_time = time.perf_counter()
    pid = os.posix_spawnp(command[0], command, os.environ, file_actions=[redirect_stdout])

    def kill_child(*_: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    signal.signal(signal.SIGALRM, kill_child)
    signal.setitimer(signal.ITIMER_REAL, timeout_seconds)
    _, wait_status, usage = os.wait4(pid, 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return {
        "seconds": time.perf_counter() - start_time,
        "peak_megabytes": usage.ru_maxrss / MAXRSS_UNITS_PER_MB,
        "exit_code": os.waitstatus_to_exitcode(wait_status),
    }


if __name__ == "__main__":
    print(json.dumps(run_command(sys.argv[2:], timeout_seconds=float(sys.argv[1]))))
