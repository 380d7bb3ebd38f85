"""Loaded by every process that the cluster tests start. It lists their writes, and breaks them where a test asks."""

import contextlib
import errno
import json
import os
import re
import sys
from pathlib import Path

FOLDER = Path(os.environ["FAULTS"])


def before_a_file_appears(path):
    with open(FOLDER / "writes", "a") as log:
        log.write(f"{os.getpid()} {path}\n")
    with contextlib.suppress(FileNotFoundError):
        plan = json.loads((FOLDER / "plan").read_text())
        if len(re.findall(plan["at"], (FOLDER / "writes").read_text())) >= plan["nth"] and re.search(plan["at"], path):
            os.remove(FOLDER / "plan")  # only one process gets past this
            if plan["victim"] == "write":
                raise OSError(errno.EIO, "the disk hiccuped")
            strike(plan["victim"], plan["signal"])


def strike(victim, number):
    if victim == "group":  # as Ctrl-C does
        os.killpg(0, number)
    elif victim == "children":
        import psutil

        for child in psutil.Process().children():
            child.send_signal(number)
    else:
        os.kill({"parent": os.getppid(), "self": os.getpid()}.get(victim, victim), number)


def audit(event, arguments):
    if event == "os.rename" and str(arguments[0]).endswith(".partial"):
        before_a_file_appears(str(arguments[1]))
    elif event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname") and (FOLDER / "offline").exists():
        print(f"{event} {arguments}", file=sys.stderr, flush=True)
        os._exit(99)  # before it happens, and past any library that would retry


sys.addaudithook(audit)
