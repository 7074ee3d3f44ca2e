"""Process 1 of a sandbox, run as a script: it makes the hosts, and takes all with it when it ends.

It prints the pids that hold the hosts' namespaces, then reads one line. An end of file means that
its owner is gone, however that came about. "detach" lets it live on until SIGTERM.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress


def make_hosts(folder: str, hosts: list[str]) -> list[int]:
    """Each host is `name=address`. They are joined by a bridge that has no route out."""
    names = [host.partition("=")[0] for host in hosts]
    holders = [
        subprocess.Popen(
            ["unshare", "--net", "--uts", "--mount", "sh", f"{folder}/host.sh", *host.split("=")],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        )
        for host in hosts
    ]
    lines = [holder.stdout.readline() for holder in holders if holder.stdout]
    if not all(lines):
        sys.exit(1)  # The script has said why.
    commands = ["link add bridge0 type bridge", "link set bridge0 up"]
    commands += [f"link set v-{name} master bridge0 up" for name in names]
    if subprocess.run(["ip", "-batch", "-"], input="\n".join(commands).encode()).returncode:
        sys.exit(1)
    return [int(line) for line in lines]


def main(folder: str, *hosts: str) -> None:
    if os.getpid() != 1:
        sys.exit("this runs only as process 1 of a sandbox")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        pids = [int(os.readlink("/proc/self")), *make_hosts(folder, list(hosts))]
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel then reaps orphans for us.
        os.write(1, " ".join(map(str, pids)).encode() + b"\n")
        if sys.stdin.readline():
            while True:
                signal.pause()
    finally:
        # Done here too, since exiting can take for ever where the machine's init never reaps.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
