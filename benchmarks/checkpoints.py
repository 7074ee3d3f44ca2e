"""Saving a checkpoint, beside the safe way by hand: copy, flush, rename."""

import os
import tempfile
from pathlib import Path

from benchmarks.timing import SGETOOLS, command, medians, speedup
from sgetools.services.checkpoint_store import ATTEMPT_VARIABLE, Checkpoints

BY_HAND = "cp state new && sync new && mv new saved && sync ."


def measure():
    for megabytes in (0.001, 20, 200):
        with tempfile.TemporaryDirectory() as folder:
            state = Path(folder, "state")
            state.write_bytes(os.urandom(int(megabytes * 10**6)))
            checkpoints = Checkpoints(Path(folder, "checkpoints"))
            environ = {**os.environ, ATTEMPT_VARIABLE: str(checkpoints.path)}
            *times, by_hand = medians(
                command(SGETOOLS, "checkpoint", "save", state, env=environ),
                lambda c=checkpoints, state=state: c.save_copy(state),
                command("sh", "-c", BY_HAND, cwd=folder),
                rounds=7,
            )
        for interface, seconds in zip(("command", "import"), times):
            what = ("`checkpoint save`", interface, f"{megabytes:g} MB")
            yield speedup(what, seconds, "cp, sync and mv", by_hand)
