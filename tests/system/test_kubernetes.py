"""The manifests, against a real API server that knows KubeRay's resources."""

import copy
import importlib.metadata
import os
import re
import shlex
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.faults import wait_until
from benchmarks.support.minio import free_port
from results.store.ledger import Ledger
from tests.servers import api_server, manifests, need_programs, only, running
from tests.support import ROOT, invoke

KUSTOMIZATIONS = ["base", *sorted(f"overlays/{path.name}" for path in (ROOT / "k8s/overlays").iterdir())]
PINS = dict(re.findall(r"^([\w.-]+)==(\S+)$", (ROOT / "k8s/requirements.txt").read_text(), re.M))


@pytest.fixture(scope="module")
def kubectl(shared, tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        for arguments in (
            ["create", "-f", shared / "kuberay-crds"],
            ["apply", "-f", ROOT / "k8s/base/namespace.yaml"],
            ["-n", "attnsweep", "apply", "-f", ROOT / "k8s/base/accounts.yaml"],
            ["-n", "attnsweep", "create", "serviceaccount", "default"],
        ):
            assert (result := kubectl(*arguments)).returncode == 0, result.stderr
        wait_until(lambda: kubectl("get", "rayjobs,rayclusters").returncode == 0, 60)
        yield kubectl


def pod_templates(documents):
    """With the container that KubeRay adds to a head for its autoscaler."""
    job = only(documents, "RayJob")["spec"]
    yield job["submitterPodTemplate"]
    for cluster in (job["rayClusterSpec"], only(documents, "RayCluster")["spec"]):
        head, options = copy.deepcopy(cluster["headGroupSpec"]["template"]), cluster["autoscalerOptions"]
        containers = head["spec"]["containers"]
        own = {key: options[key] for key in ("securityContext", "resources")}
        containers.append({"name": "autoscaler", "image": containers[0]["image"], **own})
        yield head
        yield from (group["template"] for group in cluster["workerGroupSpecs"])
    for spec in (copy.deepcopy(document["spec"]) for document in documents if document["kind"] == "StatefulSet"):
        claims = [claim["metadata"]["name"] for claim in spec["volumeClaimTemplates"]]
        spec["template"]["spec"]["volumes"] = [
            {"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims
        ]
        yield spec["template"]


def as_pod(template):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod", "namespace": "attnsweep"}} | {
        "spec": template["spec"]
    }


@pytest.mark.parametrize("name", KUSTOMIZATIONS)
def test_the_server_takes_every_kustomization_and_its_pods_are_restricted(kubectl, name, tmp_path):
    documents = manifests(name, tmp_path)
    result = kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", "-", documents=documents)
    assert result.returncode == 0, result.stderr
    for template in pod_templates(documents):
        result = kubectl("create", "--dry-run=server", "-f", "-", documents=[as_pod(template)])
        assert result.returncode == 0, result.stderr
        for container in template["spec"]["containers"]:
            assert {"cpu", "memory"} <= container["resources"]["limits"].keys()


def test_the_server_would_refuse_a_misspelt_field_or_a_root_pod(kubectl, tmp_path):
    job = only(manifests("base", tmp_path), "RayJob")
    job["spec"]["backofLimit"] = 1
    assert "backofLimit" in kubectl("apply", "--dry-run=server", "-f", "-", documents=[job]).stderr
    pod = as_pod(job["spec"]["submitterPodTemplate"])
    del pod["spec"]["securityContext"]
    assert "violates PodSecurity" in kubectl("create", "--dry-run=server", "-f", "-", documents=[pod]).stderr


@pytest.mark.parametrize("name", KUSTOMIZATIONS)
def test_each_setting_is_made_in_one_place(name, tmp_path):
    arguments = "--space /files/mine.yaml --data 's3://data/a b/c' --set lr0=0.1 --out elsewhere"
    typed = {
        "IMAGE": '"mine/sweep:7"  ',
        "BUCKET": "pail  # ours",
        "ARGUMENTS": arguments.replace(" --set", "\n    --set"),
    }
    documents = manifests(name, tmp_path, **typed)
    job, cluster = only(documents, "RayJob")["spec"], only(documents, "RayCluster")["spec"]
    assert job["entrypoint"] == f"attnsweep run --store s3://pail/store --out out {arguments}"
    assert job["rayClusterSpec"] == cluster
    images = {container["image"] for pod in pod_templates(documents) for container in pod["spec"]["containers"]}
    assert images - {"quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z"} == {"mine/sweep:7"}
    assert (cluster["authOptions"]["mode"], cluster["rayVersion"]) == ("token", PINS["ray"])
    assert not re.search("kind: (Secret|Ingress)|LoadBalancer|NodePort", yaml.safe_dump_all(documents))


def test_the_default_arguments_are_a_sweep(tmp_path):
    words = shlex.split(only(manifests("base", tmp_path), "RayJob")["spec"]["entrypoint"])
    result = invoke(*words[1:], "--store", tmp_path / "store", "--address", "auto", "--dry-run")
    assert (result.exit_code, "does not contact the cluster" in result.output) == (0, True), result.output


def test_the_pod_monitor_finds_rays_pods_port_and_token(tmp_path):
    monitor = only(manifests("monitoring", tmp_path), "PodMonitor")["spec"]
    [endpoint] = monitor["podMetricsEndpoints"]
    documents = manifests("base", tmp_path)
    cluster = only(documents, "RayCluster")["spec"]
    head = cluster["headGroupSpec"]["template"]
    assert monitor["selector"]["matchLabels"].items() <= head["metadata"]["labels"].items()
    ports = {port["name"]: port["containerPort"] for port in head["spec"]["containers"][0]["ports"]}
    port = ports[endpoint["port"]]
    assert [{"port": port}] in [rule.get("ports") for rule in only(documents, "NetworkPolicy")["spec"]["ingress"]]
    assert endpoint["authorization"]["credentials"]["name"] == cluster["authOptions"]["secretName"]


def test_minios_own_command_serves_the_bucket(tmp_path, monkeypatch):
    need_programs("minio")
    pod = only(manifests("overlays/cpu-minio", tmp_path), "StatefulSet")["spec"]["template"]
    [container] = pod["spec"]["containers"]
    address, keys = f"127.0.0.1:{free_port()}", {"AWS_ACCESS_KEY_ID": "someone", "AWS_SECRET_ACCESS_KEY": "password"}
    values = keys | {"BUCKET": "pail"}
    env = {
        entry["name"]: entry.get("value") or values[next(iter(entry["valueFrom"].values()))["key"]]
        for entry in container["env"]
    }
    for name, value in (keys | {"AWS_ENDPOINT_URL": f"http://{address}"}).items():
        monkeypatch.setenv(name, value)
    with running(container["command"], tmp_path, os.environ | env | {"MINIO_ADDRESS": address}):
        wait_until(lambda: "API:" in (tmp_path / "sh.log").read_text(), 60)
        ledger = Ledger.open("s3://pail/store", 30)
        ledger.check_access()
        assert ledger.store.get("format.json")


@pytest.mark.parametrize(("name", "batch", "imgsz"), [("base", 16, 1280), ("overlays/gpu-s3", 64, 1024)])
def test_a_workers_shared_memory_holds_rays_objects_and_every_loaders_batches(name, batch, imgsz, tmp_path):
    """With less, trials make their batches without loaders, and a GPU waits for them."""
    from trainables.training.batches import _BATCHES_PER_LOADER

    def in_bytes(quantity):
        return int(quantity.removesuffix("Gi")) * 2**30

    [group] = only(manifests(name, tmp_path), "RayJob")["spec"]["rayClusterSpec"]["workerGroupSpecs"]
    [container], [volume] = group["template"]["spec"]["containers"], group["template"]["spec"]["volumes"]
    assert {"name": volume["name"], "mountPath": "/dev/shm"} in container["volumeMounts"]
    limits, size = container["resources"]["limits"], in_bytes(volume["emptyDir"]["sizeLimit"])
    batches = int(limits["cpu"]) * _BATCHES_PER_LOADER * batch * 3 * imgsz**2
    assert int(group["rayStartParams"]["object-store-memory"]) + batches <= size <= in_bytes(limits["memory"]) / 3


def test_the_image_pins_what_its_packages_need():
    """The image's build ends with `pip check`."""
    for package, version in PINS.items():
        for installed in importlib.metadata.distributions(name=package):
            requirements = map(Requirement, installed.requires or []) if installed.version == version else []
            for requirement in requirements:
                if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                    assert PINS[canonicalize_name(requirement.name)] in requirement.specifier, package


def test_the_image_pins_what_the_project_needs():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for requirement in map(Requirement, project["project"]["dependencies"]):
        assert PINS[requirement.name.lower()] in requirement.specifier
    copied = set(
        re.findall(r"\S+", " ".join(re.findall(r"^COPY (.*) \S+$", (ROOT / "k8s/Dockerfile").read_text(), re.M)))
    )
    assert set(project["tool"]["hatch"]["build"]["targets"]["wheel"]["only-include"]) <= copied
    assert copied == set(re.findall(r"^!(.*)$", (ROOT / "k8s/Dockerfile.dockerignore").read_text(), re.M))
