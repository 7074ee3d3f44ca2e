"""The process behind grd.pm: it answers one line for each line, until its input ends."""

from __future__ import annotations

import os
import sys

from sgetools.gram.adapter import answer


def main(settings_path: str) -> None:
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        # A job's output is appended here, and may be named /dev/stdout.
        nowhere = os.open(os.devnull, os.O_RDWR)
        os.dup2(nowhere, 0)
        os.dup2(nowhere, 1)
        for request in requests:
            replies.write(answer(request, settings_path))
            replies.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
