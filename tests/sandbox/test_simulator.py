import os
import signal
import subprocess

import pytest
from support import wait_until

from sgetools.licenses import Checkout, parse_lmstat
from sgetools.sandbox.simulator import CheckoutRefusedError, LicenseSimulator


def test_tokens_run_out_and_return_when_their_holder_is_killed(sge_sandbox):
    def main_feature():
        shown = sge_sandbox.run(["lmutil", "lmstat", "-a"], check=True).stdout
        return parse_lmstat(shown.encode()).features["IMPACT_MAIN"]

    holding = ["licensed-app", "IMPACT_MAIN", "--tokens", "18", "--user", "ann", "--seconds", "600"]
    environ = {**os.environ, **sge_sandbox.environ}
    argv = sge_sandbox.argv(holding, host="node2")
    with subprocess.Popen(argv, env=environ, start_new_session=True) as holder:
        try:
            assert wait_until(lambda: main_feature().checkouts) == (Checkout("ann", "node2", 18),)
            refused = sge_sandbox.run(["licensed-app", "IMPACT_MAIN", "--tokens", "3"])
            assert (refused.returncode, "(-4," in refused.stderr) == (1, True)
            fitting = ["licensed-app", "IMPACT_MAIN", "--tokens", "2", "--", "sh", "-c", "exit 4"]
            assert sge_sandbox.run(fitting).returncode == 4
        finally:
            os.killpg(holder.pid, signal.SIGKILL)
    wait_until(lambda: main_feature().free == 20)


def test_unknown_features_and_stopped_servers(tmp_path):
    simulator = LicenseSimulator(tmp_path)
    simulator.serve({"A": 1})
    with pytest.raises(CheckoutRefusedError, match="No such feature"), simulator.checkout("B"):
        pass
    simulator.stop()
    text, answered = simulator.lmstat()
    assert (answered, "Error getting status: Cannot connect" in text) == (False, True)
