"""Sweeps on real Ray clusters whose head has no CPUs, and whose nodes have their own folders."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from collections import Counter

import pytest
import torch

from benchmarks.faults import wait_until, weights_of
from benchmarks.support.minio import free_port
from benchmarks.support.ray_nodes import BIN, RayNodes
from results.store.address import open_store
from search_spaces.hashing import sha256
from tests.servers import manifests, only, prometheus
from tests.support import (
    LONG,
    NARROW,
    ROOT,
    default_precision,
    invoke,
    make_experiment,
    need,
    rows_of,
    tiny_options,
    upload,
    weights_alone,
)
from trainables.attention.capture import capture
from trainables.models.build import build_detector

ONE_SEED = ["--grid", "--seeds", 1]


@pytest.fixture(scope="module")
def laptop(tmp_path_factory):
    """A folder that only the driver sees."""
    need(subprocess.run(["unshare", "--mount", "true"]).returncode == 0, "needs the right to mount a file system")
    folder = tmp_path_factory.mktemp("laptop")
    (folder / "space.yaml").write_text("axes: {variant: [ca]}")
    return folder


@pytest.fixture(scope="module")
def cluster(laptop):
    with RayNodes() as cluster:
        cluster.add(2, hidden=laptop)
        yield cluster


def start(cluster, folder, *options, env=None):
    """A driver beside the head."""
    command = [BIN / "attnsweep", "run", "--address", cluster.address, *options]
    env = os.environ | cluster.env | {"ATTNSWEEP_CACHE": str(folder / "cache")} | (env or {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(list(map(str, command)), cwd=folder, env=env, **pipes)


def finish(driver):
    try:
        output, errors = driver.communicate(timeout=400)
    finally:
        driver.kill()
    assert "Traceback" not in errors, errors
    return driver.returncode, output, errors


def job(cluster, *arguments):
    command = [BIN / "ray", "job", arguments[0], "--address", cluster.dashboard, *arguments[1:]]
    result = subprocess.run(command, env=cluster.head.env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_manifests_job_outlives_a_node_and_then_the_head(tiny_data, unbroken, s3, minio_server, proxy, tmp_path):
    upload(tiny_data.parent, f"{s3}/data")
    (space := tmp_path / "space.yaml").write_text("axes: {variant: [ca]}")
    arguments = ["--space", space, *ONE_SEED, *tiny_options(f"{s3}/data", **LONG), "--checkpoint-seconds", 0.3]
    documents = manifests(
        "overlays/cpu-minio", tmp_path, BUCKET=minio_server.bucket, ARGUMENTS=shlex.join(map(str, arguments))
    )
    submit = ["submit", "--no-wait", "--submission-id=sweep", "--"]
    submit += shlex.split(only(documents, "RayJob")["spec"]["entrypoint"])
    store, env = open_store(f"s3://{minio_server.bucket}/store"), minio_server.environment
    env, proxy.records = env | {"AWS_ENDPOINT_URL": proxy.url}, 0  # no run finishes until the test lets it

    def status():
        return json.loads(cluster.fetch("api/jobs/sweep"))["status"]

    def names(folder):
        assert status() in ("PENDING", "RUNNING"), job(cluster, "logs", "sweep")
        return store.list(folder).keys()

    with RayNodes(env) as cluster:
        first, _ = cluster.add(2, env=env)
        job(cluster, *submit)
        wait_until(lambda: len({name.split("/")[1] for name in names("checkpoints")}) == 2)
        before = names("heartbeats")
        first.kill()
        proxy.records = 1
        wait_until(lambda: names("heartbeats") - before)  # the other node has finished, and taken the lost run over
        wait_until(lambda: b"will be tried again" in cluster.fetch("api/jobs/sweep/logs"), 30)
        cluster.head.kill()
    assert len(store.list("runs")) == 1
    proxy.records = math.inf

    with RayNodes(env) as cluster:
        job(cluster, *submit)
        wait_until(lambda: "Waiting for a node with 1 CPU" in cluster.fetch("api/jobs/sweep/logs").decode())
        cluster.add(env=env)
        wait_until(lambda: status() not in ("PENDING", "RUNNING"), 400)
        log = job(cluster, "logs", "sweep")
        assert status() == "SUCCEEDED", log
        wait_until(lambda: "measure latency" in {task["name"] for task in cluster.listed("tasks")}, 30)

    report = open_store(re.search(r"The store has a copy in (\S+)", log)[1])
    assert b"Extra GFLOPs" in report.get("report.html")
    assert invoke("report", tmp_path / "out", "--store", store.address).exit_code == 0
    rows = rows_of(tmp_path / "out")
    assert report.get("runs.csv") == (tmp_path / "out/runs.csv").read_bytes()
    assert weights_of(rows) == unbroken
    assert any(int(row["resumed_at"]) for row in rows)


def test_the_drivers_data_weights_module_and_keys_reach_the_nodes(cluster, laptop, tiny_data, s3, minio_server):
    data = shutil.copytree(tiny_data.parent, laptop / "data")
    shutil.copy(ROOT / "tests/fixtures/own_modules.py", laptop)
    (laptop / "own.yaml").write_text("axes: {variant: ['own_modules:Noisy'], stages: [p2]}")
    scratch = make_experiment(tiny_data, **NARROW)
    torch.save({"model": build_detector(scratch.model.config, scratch.data.names, 7)}, laptop / "start.pt")

    options = ["--space", "own.yaml", *ONE_SEED, *tiny_options("data", model="start.pt"), "--store", s3, "--json"]
    status, output, errors = finish(start(cluster, laptop, *options))
    assert (status, json.loads(output)["runs"]["trained"]) == (0, 2), errors
    assert f"Ray dashboard: {cluster.dashboard} (sign in with the token in RAY_AUTH_TOKEN)" in errors

    source = capture("own_modules:Noisy", [laptop])
    experiment = make_experiment(data, default_precision(), [source], model=str(laptop / "start.pt"))
    expected = weights_alone(experiment, laptop / "alone", variant="own_modules:Noisy", stages=["p2"])
    assert weights_of(rows_of(laptop / "sweeps/own")) == expected
    files = {sha256(path.read_bytes()) for path in [laptop / "start.pt", *data.glob("images/*/*")]}
    for node in cluster.workers[:2]:
        assert {path.stem for path in (node.cache / "inputs").glob("*.*")} == files
    kinds = ("jobs", "actors", "tasks", "runtime_envs")
    shown = errors + (laptop / "sweeps/own/ray.log").read_text() + str([cluster.listed(kind) for kind in kinds])
    assert minio_server.environment["AWS_SECRET_ACCESS_KEY"] not in shown
    assert cluster.token not in shown


def test_a_store_that_the_nodes_lack_is_refused_before_training(cluster, laptop, tiny_data):
    status, _, errors = finish(start(cluster, laptop, "--space", "space.yaml", *tiny_options(tiny_data, **NARROW)))
    assert (status, "does not see what the driver wrote" in errors) == (1, True), errors
    assert [path.name for path in (laptop / "sweeps/store").rglob("*.json")] == ["format.json"]


def test_a_wrong_token_or_address_and_a_wait_in_vain_are_explained(cluster, laptop, tiny_data):
    options = ["--space", "space.yaml", *tiny_options(tiny_data, **NARROW), "--store", "unused"]
    status, _, errors = finish(start(cluster, laptop, *options, env={"RAY_AUTH_TOKEN": "0" * 64}))
    assert (status, "The cluster needs its token" in errors) == (2, True), errors
    status, _, errors = finish(start(cluster, laptop, *options, "--address", f"127.0.0.1:{free_port()}"))
    assert (status, "Cannot join the Ray cluster at 127.0.0.1" in errors) == (1, True), errors
    status, _, errors = finish(start(cluster, laptop, *options, "--cpus-per-trial", 64, "--wait-minutes", 0.05))
    assert "Waiting for a node with 64 CPU, for up to 3 s" in errors
    assert (status, "No node had 64 CPU free within 3 s" in errors) == (1, True), errors


def test_prometheus_and_the_dashboard_show_a_running_sweep(cluster, laptop, tiny_data, s3, tmp_path):
    options = [
        "--space",
        "space.yaml",
        "--grid",
        "--seeds",
        50,
        *tiny_options(tiny_data, **NARROW, epochs=10),
        "--store",
        s3,
    ]
    panels = json.loads((ROOT / "k8s/monitoring/attnsweep.json").read_text())["panels"]
    queries = {panel["title"]: panel["targets"][0]["expr"].replace("$sweep", ".*") for panel in panels}
    assert {len(panel["targets"]) for panel in panels} == {1}
    target = {"static_configs": [{"targets": [f"127.0.0.1:{cluster.metrics_port}"]}]}
    jobs = [
        {"job_name": "ray", "authorization": {"credentials": cluster.token}} | target,
        {"job_name": "bare"} | target,
    ]
    driver = start(cluster, laptop, *options)
    try:
        with prometheus(tmp_path, jobs) as query:
            values = {}

            def all_answer():
                assert driver.poll() is None, driver.communicate()
                values.update(
                    {title: [float(series["value"][1]) for series in query(q)] for title, q in queries.items()}
                )
                return all(values.values()) and query('ray_attnsweep_runs{state="done"} > 0')

            wait_until(all_answer, 300)
            assert {series["metric"]["job"]: series["value"][1] for series in query("up")} == {"ray": "1", "bare": "0"}
        assert sum(values["Runs"]) == 100
        assert all(0 <= value <= 10 for value in values["Epoch"])
        assert all(0 < value < 1 for value in values["Time spent waiting for data"])
        assert min(values["Images per second"] + values["Training loss"] + values["Time left"]) > 0
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(f"http://127.0.0.1:{cluster.metrics_port}/metrics")

        def trials():
            return {task["name"]: task for task in cluster.listed("tasks") if ", seed " in task["name"]}

        wait_until(lambda: sum(task["state"] == "RUNNING" for task in trials().values()) and len(trials()) > 4)
        name, task = next(item for item in trials().items() if item[0].startswith("baseline + ca, seed"))
        log = cluster.fetch(f"api/v0/logs/file?task_id={task['task_id']}&suffix=out&lines=-1").decode()
        assert re.findall("Training (.*)", log) == [name]
        driver.terminate()
        assert finish(driver)[0] == 130
        wait_until(lambda: all(actor["state"] == "DEAD" for actor in cluster.listed("actors")), 60)
    finally:
        driver.kill()


_PLACE = """
import json, sys, ray
from benchmarks.support.simulation import make_sweep, ratios
from benchmarks.support.stand_in import stand_in_sweep
from orchestrator.cluster import nodes
from orchestrator.cluster.hardware import TrialLayout

ray.init(sys.argv[1], log_to_driver=False)
found = {}
for share in (1, 0.5):
    slots = sum(TrialLayout(1, share).trials_on(node.cpus, node.gpus) for node in nodes.alive())
    sweep = make_sweep(ratios(2 * slots - 1), grid=True, seeds=1)
    found[share] = stand_in_sweep(sweep, f"{sys.argv[2]}/{share}", TrialLayout(1, share, 0, slots, 1, slots), 6)
print(json.dumps(found))
"""


def test_trials_take_whole_or_shared_gpus(cluster, laptop, tiny_data, tmp_path):
    [node] = cluster.add(cpus=8, gpus=2)
    try:
        command = [sys.executable, "-c", _PLACE, cluster.address, tmp_path]
        result = subprocess.run(command, env=cluster.head.env, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        for share, trials in json.loads(result.stdout.splitlines()[-1]).items():
            assert len({trial["node"] for trial in trials}) == 1
            at_once = [
                Counter(t["gpus"] for t in trials if t["began"] <= other["began"] < t["ended"]) for other in trials
            ]
            assert {gpu: max(count[gpu] for count in at_once) for gpu in "01"} == dict.fromkeys("01", 1 / float(share))
        if not torch.cuda.is_available():
            options = ["--space", "space.yaml", *tiny_options(tiny_data, **NARROW), "--store", tmp_path / "store"]
            status, _, errors = finish(start(cluster, laptop, *options))
            assert (status, "but torch finds none that works" in errors) == (2, True), errors
    finally:
        node.kill()


def test_an_autoscaler_grows_from_no_workers(tiny_data, s3, proxy, tmp_path):
    """Ray's own autoscaler, with the provider that starts nodes on this machine."""
    head = "f" * 51 + "00000"
    kinds = {"ray.head.default": ({"CPU": 0}, 0), "worker": ({"CPU": 1, "object_store_memory": 2**27}, 2)}
    provider = {
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
    }
    provider |= dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"), True)
    config = {
        "cluster_name": "test",
        "max_workers": 2,
        "idle_timeout_minutes": 5,
        "provider": provider | {"launch_multiple": True, "head_node_id": head},
        "available_node_types": {
            name: {"resources": has, "node_config": {}, "max_workers": most} for name, (has, most) in kinds.items()
        },
        "head_node_type": "ray.head.default",
    }
    config |= {f"{kind}_commands": [] for kind in ("setup", "head_setup", "worker_setup", "initialization")}
    config |= {"head_start_ray_commands": [], "worker_start_ray_commands": [], "file_mounts": {}, "auth": {}}
    config |= {"cluster_synced_files": []}
    (tmp_path / "space.yaml").write_text("axes: {variant: [ca]}")
    env = {"RAY_FAKE_CLUSTER": "1", "RAY_enable_autoscaler_v2": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    env |= {"RAY_CLOUD_INSTANCE_ID": head, "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head}
    with RayNodes(env, config) as cluster:
        proxy.records = 0  # so that the first node cannot do both runs before the second is up
        driver = start(
            cluster, tmp_path, "--space", "space.yaml", *ONE_SEED, *tiny_options(tiny_data, **NARROW), "--store", s3
        )
        try:
            wait_until(lambda: len({actor["node_id"] for actor in cluster.listed("actors")} - {None}) == 2)
            proxy.records = math.inf
            status, _, errors = finish(driver)
        finally:
            driver.kill()
        assert (status, "Waiting for a node" in errors) == (0, True), errors
