"""A real PostgreSQL, in a temporary folder. Sandboxes reach it through its Unix socket."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psutil
import psycopg

PASSWORD = "s3cr3t-w0rd"
_NOBODY = 65534


class Postgres:
    def __enter__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        assert found, "install Debian's package postgresql"
        self._programs, self._numbers = found[-1], count()
        self.folder = Path(tempfile.mkdtemp(prefix="sgetools-pg-"))
        (self.folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # It refuses to run as root.
            for path in (self.folder, self.folder / "password"):
                os.chown(path, _NOBODY, _NOBODY)
        self.folder.chmod(0o755)
        self._run("initdb", "-N", "-U", "ledger", "-A", "scram-sha-256", "--pwfile=password")
        self.start()
        return self

    def __exit__(self, *exception):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-l", "log", "-o", f"-h '' -k {self.folder}")

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    @contextmanager
    def frozen(self):
        pid = (self.folder / "data/postmaster.pid").read_text().split()[0]
        master = psutil.Process(int(pid))
        master.suspend()
        processes = [master, *master.children()]
        try:
            for process in processes:
                process.send_signal(signal.SIGSTOP)
            yield
        finally:
            for process in processes:
                process.resume()

    def new_database(self):
        """Its URL."""
        name = f"ledger{next(self._numbers)}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, database):
        return f"postgresql://ledger:{PASSWORD}@/{database}?host={self.folder}"

    def _run(self, program, *arguments):
        user = {"user": _NOBODY, "group": _NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        done = subprocess.run(
            [self._programs / program, *arguments],
            cwd=self.folder,
            env={"PGDATA": str(self.folder / "data"), "PGCTLTIMEOUT": "120", "PATH": os.defpath},
            capture_output=True,
            text=True,
            **user,
        )
        assert done.returncode == 0, done.stdout + done.stderr
