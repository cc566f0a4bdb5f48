"""Whole sweeps, through the command line and a real Ray."""

import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from benchmarks.faults import Victim, alive, kill, wait_until, weights_of
from tests.support import LONG, NARROW, ROOT, attnsweep, invoke, rows_of, tiny_options


@pytest.fixture
def space(tmp_path):
    (tmp_path / "space.yaml").write_text("axes: {variant: [ca]}")
    return tmp_path / "space.yaml"


@pytest.fixture
def start(tiny_data, space, tmp_path):
    victims = []

    def start(store, folder="local", *more, env=None, **settings):
        options = ["--space", space, "--grid", "--seeds", 1, "--cpus-per-trial", 1, "--gpus-per-trial", 0]
        options += [*tiny_options(tiny_data, **LONG | settings), "--checkpoint-seconds", 0.3, *more]
        victims.append(Victim(options, str(store), tmp_path / folder, env or {}))
        return victims[-1]

    yield start
    for victim in victims:
        victim.kill_driver(everything=True)


def test_the_demonstration_runs_and_only_what_is_lost_is_trained_twice(tmp_path):
    (tmp_path / "results.py").write_text("raise SystemExit('a file of the user, not ours')")
    options = ["--space", "ca_reduction", "--epochs", 2, "--imgsz", 64, "--set", "fraction=0.125", "--seeds", 2]
    command = [sys.executable, ROOT / "orchestrator/run.py", *map(str, options)]
    (long_folder := tmp_path / ("job" * 26)).mkdir()  # Slurm's TMPDIR is too long for the paths of Ray's sockets
    variables = os.environ | {"TMPDIR": str(long_folder)}
    first = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=variables)
    assert first.returncode == 0, first.stderr
    assert "This is a demonstration" in first.stdout
    assert "No verdict. The baseline learnt nothing" in first.stdout  # in these eight steps
    ours = r"Recipe:|Runs:|Training on the|Note:|Ray dashboard:|The (results go|report is|store has a copy)|"
    ours += r" *(baseline|ca-r\d+), seed|(Screening|Confirmation|Finished): |$"
    assert [line for line in first.stderr.splitlines() if not re.match(ours, line)] == []

    out = tmp_path / "sweeps/ca_reduction"
    rows, summary = rows_of(out), json.loads((out / "summary.json").read_text())
    assert len({row["weights_sha256"] for row in rows}) == len(rows) == summary["runs"]["trained"] == 12
    assert [row["phase"] == "confirmation" for row in rows] == [bool(row["test_map50"]) for row in rows]
    assert len(list(out.glob("tensorboard/*/*/seed-*"))) >= 12
    workers = set(re.findall(r"pid=(\d+)\) Training", (out / "ray.log").read_text()))
    assert 0 < len(workers) < (out / "ray.log").read_text().count("Training")  # they are reused

    [copy] = (tmp_path / "sweeps/store/reports").iterdir()
    assert all(
        (copy / name).read_bytes() == (out / name).read_bytes() for name in ("report.html", "figures/curves.pdf")
    )

    again = json.loads(attnsweep("run", *options, "--json", cwd=tmp_path).stdout)
    assert (again["runs"]["trained"], again["runs"]["reused"], again["verdict"]) == (0, 12, summary["verdict"])
    assert rows_of(out) == rows
    assert json.loads(invoke("status", out, "--json").stdout)["counts"]["done"] == 12
    other = attnsweep("run", "--space", "ca_axes", *options[2:-1], 3, "--grid", "--dry-run", "--json", cwd=tmp_path)
    assert json.loads(other.stdout)["runs"]["cached"] >= 3  # the baseline twice, and r = 32

    store = tmp_path / "sweeps/store"
    files = {*store.glob("weights/*"), *store.glob("matches/*")}
    (store / "weights" / rows[-1]["weights_sha256"]).unlink()
    mended = json.loads(attnsweep("run", *options, "--json", cwd=tmp_path).stdout)
    assert (mended["runs"]["trained"], weights_of(rows_of(out))) == (1, weights_of(rows))
    assert {*store.glob("weights/*"), *store.glob("matches/*")} >= files  # each is named by its content


def test_a_frequency_search_trains_its_proposals(tiny_data, tmp_path):
    (tmp_path / "fca.yaml").write_text(
        "axes: {variant: fca, stages: [p2], k: [2, 4]}\nsearch: {method: frequencies, trials: 6}"
    )
    result = attnsweep(
        "run", "--space", "fca.yaml", *tiny_options(tiny_data, **NARROW), "--seeds", 1, "--json", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    names = [candidate["name"] for candidate in json.loads(result.stdout)["candidates"]]
    assert names[:6] == ["baseline", "fca-k1-f00", "fca-k4-low", "fca-k4-top", "fca-k4-relaxed", "fca-k4-picked"]
    assert len(names) == 8
    assert (tmp_path / "sweeps/fca/optuna.db").exists()


def test_running_out_of_hours_is_no_failure_and_gives_no_verdict(tiny_data, space, tmp_path):
    options = ["--space", space, *tiny_options(tiny_data, epochs=10_000), "--max-hours", 0.005, "--json"]
    result = attnsweep("run", *options, cwd=tmp_path)
    assert (result.returncode, "Stopped at --max-hours" in result.stderr) == (0, True), result.stderr
    assert result.stderr.index("but a verdict needs at least") < result.stderr.index("Ray dashboard")
    assert json.loads(result.stdout)["verdict"]["outcome"] is None
    refusal = invoke("export", tmp_path / "sweeps/space")
    assert refusal.exit_code == 2, refusal.output


def test_kills_of_every_kind_end_in_the_unbroken_weights(start, unbroken, s3, proxy, tmp_path):
    """The two runs are one cohort, so they keep in step, and neither can finish before the last kill."""
    proxy.records, proxy.checkpoints = 0, 2
    victim = start(s3, "local", "--max-trials", 1, env={"ATTNSWEEP_CACHE": str(tmp_path / "local/cache")})

    def saved(level, step=0):
        """The runs (level 1) or attempts (level 2) that have a checkpoint from this step on."""
        assert not victim.over(), victim.log
        return {name.split("/")[level] for name, reached in victim.checkpoints().items() if reached >= step}

    wait_until(lambda: len(saved(1)) == 2)
    before = saved(2)
    kill(workers := victim.workers())
    wait_until(lambda: not alive(workers))
    proxy.checkpoints = 1
    wait_until(lambda: saved(2) - before)
    proxy.stall_next_checkpoint = True
    proxy.checkpoints = math.inf
    wait_until(proxy.stalled.is_set)
    victim.kill_driver(everything=True)  # in the middle of an upload
    shutil.rmtree(victim.folder)  # only S3 is left
    assert max(victim.checkpoints().values()) < 60  # so training resumes before mosaic closes, and goes past it
    victim.start()
    wait_until(lambda: saved(1, 70))
    victim.kill_driver()
    assert "Error: The sweep was killed, or lost its Ray cluster" in victim.log
    proxy.records = math.inf
    victim.start()
    rows = victim.finish()
    assert weights_of(rows) == unbroken
    assert all(int(row["resumed_at"]) > 0 for row in rows)
    assert not victim.checkpoints()
    assert not victim.store.list("failures")


def test_two_sweeps_share_a_store_at_once(start, unbroken, tmp_path):
    victims = [start(tmp_path / "store", folder, "--max-trials", 1) for folder in ("one", "two")]
    assert [weights_of(victim.finish()) for victim in victims] == [unbroken, unbroken]
    assert (len(victims[0].store.list("runs")), victims[0].checkpoints()) == (2, {})


def test_a_running_sweep_is_private_and_stops_cleanly(start, s3, minio_server):
    """By Ctrl-C. test_cluster.py stops one with SIGTERM."""
    victim = start(s3, epochs=1000)
    wait_until(lambda: victim.checkpoints() and any(victim.out.glob("tensorboard/*/*/*/events.*")))
    status = json.loads(invoke("status", victim.out, "--json").stdout)
    assert status["counts"]["running"] >= 1
    family, listening = victim.family(), set()
    for process in [*family, psutil.Process(victim.driver.pid)]:
        with suppress(psutil.NoSuchProcess):
            listening |= {
                connection.laddr.ip
                for connection in process.net_connections()
                if connection.status == psutil.CONN_LISTEN
            }
    assert {address.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}

    dashboard, token = re.search(r"Ray dashboard: (\S+) \(sign in with the token in (.*)\)", victim.log).groups()
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(f"{dashboard}/api/jobs/")
    shown = victim.log
    headers = {"Authorization": f"Bearer {Path(token).read_text().strip()}"}
    for page in (
        "api/jobs/",
        "api/v0/actors?detail=1",
        "api/v0/runtime_envs?detail=1",
        "api/v0/tasks?detail=1",
        "logical/actors",
    ):
        shown += urllib.request.urlopen(urllib.request.Request(f"{dashboard}/{page}", headers=headers)).read().decode()
    assert "CohortTrainable" in shown

    os.kill(victim.driver.pid, signal.SIGINT)
    assert victim.driver.wait(60) == 130
    assert not alive(family)
    assert "repeat the command" in victim.log
    assert not re.search("Traceback|Error", victim.log)
    assert victim.checkpoints()
    assert json.loads(invoke("status", victim.out, "--json").stdout)["counts"]["running"] == 0
    written = [path.read_bytes() for path in victim.out.rglob("*") if path.is_file()]
    written += [shown.encode(), *map(victim.store.get, victim.store.list("sweeps"))]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert minio_server.environment[name].encode() not in b"".join(written), name
