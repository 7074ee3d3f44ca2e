"""Runs the command, and has it meet a mishap at its Nth step: mishaps.py kill|full N ARGUMENT...

A step is whatever changes a file or starts a program. After `full`, no file can be made or renamed.
"""

import errno
import itertools
import os
import signal
import sys

MISHAPS = ("kill", "full")
_STRUCK = "[mishap]"
_NEEDS_ROOM = ("open", "os.mkdir", "os.symlink", "os.rename")
_OTHERS = ("os.remove", "os.rmdir", "os.kill", "subprocess.Popen")


def at_each_step(sandbox, mishap, arguments, **options):
    """Yields the step's number after each run that met the mishap, and after one that did not.

    `arguments` is called with that number, and may prepare for the run.
    """
    for step in itertools.count(1):
        command = [sys.executable, "-B", __file__, mishap, step, *arguments(step)]
        done = sandbox.run(list(map(str, command)), timeout=120, **options)
        assert "Traceback" not in done.stderr, done.stderr
        is_last = _STRUCK not in done.stderr
        assert not is_last or (done.returncode == 0 and step > 1), done.stderr
        yield step, done
        if is_last:
            return


def _arm(mishap, left):
    def hook(event, arguments):
        nonlocal left
        if event not in (_NEEDS_ROOM if mishap == "full" else _NEEDS_ROOM + _OTHERS):
            return
        if event == "open" and not (arguments[2] & os.O_CREAT and _is_new(arguments[0])):
            return
        if event == "os.mkdir" and not _is_new(arguments[0]):
            return
        if (left := left - 1) <= 0:
            os.write(2, _STRUCK.encode())
            if mishap == "full":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            signal.raise_signal(signal.SIGKILL)

    sys.addaudithook(hook)


def _is_new(path):
    return not isinstance(path, int) and not os.path.lexists(path)


if __name__ == "__main__":
    import runpy

    _arm(sys.argv.pop(1), int(sys.argv.pop(1)))
    runpy.run_module("sgetools", run_name="__main__")
