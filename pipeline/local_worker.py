"""A worker of the `multi_processing` mode: Beam's own, but it ends with its run."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

POLL_SECONDS = 0.1


def main(driver: int, lifeline: str) -> None:
    """Works for as long as the process `driver` lives and the path `lifeline` exists."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the driver's to handle
    if not os.environ.get("MALMOI_DEBUG"):  # errors reach the driver through Beam
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    threading.Thread(target=_exit_with_run, args=(driver, lifeline), daemon=True).start()
    from apache_beam.runners.worker import sdk_worker_main

    sdk_worker_main.main([])


def _exit_with_run(driver: int, lifeline: str) -> None:
    while os.getppid() == driver and os.path.exists(lifeline):
        time.sleep(POLL_SECONDS)
    with suppress(OSError):
        os.rmdir(lifeline)  # a killed driver cannot
    os._exit(1)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
