import fcntl
import os
import signal
import subprocess
import sys

import pytest
from support import needs_root

from sgetools.core.daemon import PidLock
from sgetools.core.errors import ConflictError

HOLD = """import pathlib, signal, sys
from sgetools.core.daemon import PidLock
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
with PidLock(pathlib.Path(sys.argv[1]), "it"):
    print("held", flush=True)
    signal.sigwait([signal.SIGWINCH])
"""


@needs_root
def test_a_holder_in_its_own_pid_namespace_gets_the_signal(tmp_path):
    lock = PidLock(path := tmp_path / "pid", "it")
    argv = ["unshare", "--pid", "--fork", "--kill-child", sys.executable, "-c", HOLD, path]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"held\n"
            assert path.read_text().startswith("1 ")
            with pytest.raises(ConflictError, match=r"as process (?!1 )"), lock:
                pass
            assert lock.signal_holder(signal.SIGWINCH)
            assert holder.wait(60) == 0
        finally:
            holder.kill()


def test_a_process_that_is_only_named_gets_none(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        for pid in (bystander.pid, -1, "x"):
            (tmp_path / "pid").write_text(f"{pid} {os.uname().nodename}\n")
            with (tmp_path / "pid").open() as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                assert not PidLock(tmp_path / "pid", "it").signal_holder(0)
