import json
from pathlib import Path

from support import wait_running, wait_until

from sgetools.licenses import load_settings, prepare_bootstrap, take_round
from sgetools.licenses.settings import settings_path
from sgetools.licenses.status import status_path
from sgetools.parallel import plan_install


def shown(cli, *arguments):
    return json.loads(cli("license", *arguments, "--json").stdout)


def test_two_in_use_outside_leave_room_for_one_job_of_two(cli, counted, server, hold):
    with server.checkout("CFD", 2, user="ann", host="desktop"):
        assert cli("license", "sync", "-n").stdout == (
            "qconf -mattr exechost complex_values cfd=2 global\n"
        )
        assert counted.config.complex_values()["cfd"] == "4"
        cli("license", "sync")
        first, second = (hold("CFD", 2, resources={"cfd": 2}) for _ in range(2))
        wait_until(Path(f"held.{first.id}").exists)
        assert "Nothing to change" in cli("license", "sync").stderr
        assert "Nothing to change" in cli("license", "bootstrap").stderr
        assert counted.submit(["true"]).wait().succeeded  # The scheduler has passed it over.
        assert second.status()[0].is_pending
        assert cli("license", "status").stdout.splitlines()[1].split()[:7] == [
            *("cfd", "4", "-", "2", "2", "2", "0")
        ]
        who = [(h["kind"], h["tokens"], h["jobs"]) for h in shown(cli, "who", "cfd")]
        assert who == [
            ("extern", 2, []),
            ("intern", 2, [str(first.id)]),
            ("waiting", 2, [str(second.id)]),
        ]
        Path("go").touch()
        assert all(result.succeeded for result in counted.wait([first, second]))


def test_parallel_array_suspended_and_unrequested(cli, counted, server, hold):
    plan_install(counted, "mpich", queues=["all.q"], allocation_rule="round_robin").apply()
    parallel = counted.submit(["sleep", "600"], resources={"fea": 1}, pe="mpich", slots=3)
    owner = wait_running(parallel).owner
    quiet = ["-b", "y", "-o", "/dev/null", "-j", "y", "-l", "cfd=1"]
    counted.runner.run("qsub", *quiet, "-t", "1-2", "sleep", "600")
    counted.runner.run("qsub", *quiet, "-h", "-t", "1-10:3", "true")
    thief = hold("CFD", 1)
    wait_until(
        lambda: len(counted.jobs(state="started")) == 4 and Path(f"held.{thief.id}").exists()
    )
    counted.runner.run("qmod", "-sj", str(parallel.id))
    with (
        server.checkout("FEA", 2, user=owner, host="node1"),
        server.checkout("FEA", 1, user=owner, host="NODE2.example.com"),
    ):
        taken = take_round(counted, waiting=True)
    cfd, fea = taken.counts.values()
    assert (fea.intern, fea.matched, fea.capacity, cfd.intern, cfd.waiting) == (3, 3, 6, 2, 4)
    counted.delete(row for row in counted.jobs() if row.id != thief.id)
    wait_until(lambda: len(counted.jobs()) == 1)
    (found,) = shown(cli, "who", "--unrequested")
    assert (found["license"], found["jobs"]) == ("cfd", [str(thief.id)])


def test_qconf_sets_only_what_has_changed(counted, server, caplog, commands_run):
    caplog.clear()
    take_round(counted).apply()
    assert (commands_run("qconf"), "-mattr" in caplog.text) == (1, False)
    server.serve({"CFD": 4, "FEA": 7})
    take_round(counted).apply()
    assert "complex_values fea=7 global" in caplog.text


def test_a_server_that_is_down_stops_only_its_own_new_jobs(cli, counted, server, hold):
    server.serve({"VIEW": 2}, "1717@lic2")
    prepare_bootstrap(counted, "1717@lic2").plan().apply()
    running = hold("CFD", 1, resources={"cfd": 1})
    wait_until(Path(f"held.{running.id}").exists)
    server.stop()
    assert "27000@head" in cli("license", "sync", status=1).stderr
    assert counted.config.complex_values() == {"cfd": "0", "fea": "0", "view": "2"}
    assert "Cannot connect" in shown(cli, "status")["licenses"]["cfd"]["problem"]
    blocked = counted.submit(["true"], resources={"cfd": 1})
    assert counted.submit(["true"], resources={"view": 1}).wait().succeeded
    assert (blocked.status()[0].is_pending, running.status()[0].is_running) == (True, True)


def test_limits(cli, counted):
    cli("license", "limit", "cfd=1", "-n")
    assert shown(cli, "limit") == {"cfd": None, "fea": None}
    cli("license", "limit", "cfd=1")
    cli("license", "limit", "fea", "-2")
    assert counted.config.complex_values() == {"cfd": "1", "fea": "4"}
    cli("license", "limit", "cfd=none")
    assert (counted.config.complex_values()["cfd"], shown(cli, "limit")["fea"]) == ("4", -2)
    assert "choose from cfd, fea" in cli("license", "limit", "cdf=1", status=2).stderr
    assert "not a limit" in cli("license", "limit", "cfd=lots", status=2).stderr


def test_licences_of_the_sites_own_need_no_server(cli, cell):
    settings_path(cell).parent.mkdir()
    settings_path(cell).write_text("[licenses.own]\ntotal = 3\n")
    cli("license", "bootstrap")
    assert (cell.config.complex_values(), load_settings(cell).servers) == ({"own": "3"}, ())


def test_tracked_internal_and_derived_from_the_settings(cli, counted, server):
    server.serve({"CFD": 4, "FEA": 6, "VIEW": 9})
    with settings_path(counted).open("a") as file:
        file.write(
            "[licenses.view]\nfeature = 'VIEW'\ntrack = true\n[licenses.own]\ntotal = 3\n"
            "[licenses.both]\nelements = ['cfd', 'fea']\n"
        )
    assert "own is not in the global complex_values" in cli("license", "sync").stderr
    cli("license", "bootstrap")
    assert counted.config.complex_values() == {"cfd": "4", "fea": "6", "own": "3", "both": "10"}
    assert shown(cli, "status")["licenses"]["view"]["total"] == 9
    cli("license", "remove")
    assert (counted.config.complex_values(), load_settings(counted).licenses) == ({}, {})
    assert "bootstrap" in cli("license", "sync", status=2).stderr


def test_the_status_of_an_earlier_daemon_is_passed_over(cli, counted):
    row = dict.fromkeys(("total", "extern", "intern", "waiting", "free", "capacity"), 0)
    saved = {"version": 1, "expires": 2**40, "time": 0, "licenses": {"cfd": row}, "problems": []}
    status_path(counted).write_text(json.dumps(saved))
    assert [(row["name"], row["free"]) for row in shown(cli, "show")] == [("cfd", 4), ("fea", 6)]
