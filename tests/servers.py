"""Kustomize, a Kubernetes API server and Prometheus, all real and on loopback."""

import json
import re
import secrets
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress

import yaml

from benchmarks.faults import wait_until
from benchmarks.support.minio import free_port
from tests.support import ROOT, need


def need_programs(*names):
    for name in names:
        need(shutil.which(name), f"needs `{name}` on PATH; .ci/run shows how to get it from conda-forge")


def manifests(name, folder, **settings):
    """What a kustomization under k8s/ builds, with `settings` in place of those in settings.yaml, as typed."""
    need_programs("kubectl")
    copy = shutil.copytree(ROOT / "k8s", folder / "k8s", dirs_exist_ok=True)
    file = copy / "base/settings.yaml"
    typed = file.read_text()
    for key, value in settings.items():
        typed = typed.replace(re.search(f"{key}: .*", typed)[0], f"{key}: {value}")
    file.write_text(typed)
    built = subprocess.run(["kubectl", "kustomize", copy / name], capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return list(yaml.safe_load_all(built.stdout))


def only(documents, kind):
    [found] = [document for document in documents if document["kind"] == kind]
    return found


@contextmanager
def running(command, folder, env=None):
    with (folder / f"{command[0]}.log").open("w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=folder, env=env)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def api_server(folder):
    """Yields `kubectl(*arguments, documents=...)`."""
    need_programs("etcd", "kube-apiserver", "kubectl", "openssl")
    etcd, peer, port, token = f"http://127.0.0.1:{free_port()}", free_port(), free_port(), secrets.token_hex(16)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", "key.pem"], cwd=folder, check=True, capture_output=True)
    store = ["etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    store += [f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    server = f"""kube-apiserver --etcd-servers={etcd} --secure-port={port} --bind-address=127.0.0.1 --cert-dir=certs
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens.csv
        --service-account-key-file=key.pem --service-account-signing-key-file=key.pem --authorization-mode=RBAC
        --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.0.0.0/24"""

    def kubectl(*arguments, documents=()):
        command = ["kubectl", f"--server=https://127.0.0.1:{port}", f"--token={token}", "--insecure-skip-tls-verify"]
        command += ["--kubeconfig=/dev/null", f"--cache-dir={folder / 'cache'}", *map(str, arguments)]
        return subprocess.run(command, input=yaml.safe_dump_all(documents), capture_output=True, text=True)

    with running(store, folder), running(server.split(), folder):
        wait_until(lambda: kubectl("get", "--raw=/readyz").returncode == 0, 120)
        yield kubectl


@contextmanager
def prometheus(folder, jobs):
    """Yields a function from a query to its series."""
    need_programs("prometheus")
    (folder / "prometheus.yml").write_text(
        yaml.safe_dump({"global": {"scrape_interval": "3s"}, "scrape_configs": jobs})
    )
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with suppress(OSError):
            return json.load(urllib.request.urlopen(url))["data"]["result"]
        return []

    with running(["prometheus", f"--web.listen-address={address}"], folder):
        yield query
