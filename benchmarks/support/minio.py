"""A real MinIO on loopback, for tests and benchmarks."""

import os
import secrets
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import boto3
import tenacity


class Minio(NamedTuple):
    port: int
    bucket: str
    environment: dict[str, str]
    pid: int


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def running_minio(folder: Path) -> Iterator[Minio]:
    port, user, password = free_port(), f"user{secrets.token_hex(6)}", secrets.token_hex(16)
    settings = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    command = ["minio", "server", str(folder), "--address", f"127.0.0.1:{port}", "--quiet"]
    with subprocess.Popen(
        command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            endpoint = f"http://127.0.0.1:{port}"
            client = boto3.client("s3", endpoint_url=endpoint, aws_access_key_id=user, aws_secret_access_key=password)
            patiently = tenacity.Retrying(
                stop=tenacity.stop_after_delay(30), wait=tenacity.wait_fixed(0.2), reraise=True
            )
            patiently(client.create_bucket, Bucket="sweeps")
            environment = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password}
            yield Minio(port, "sweeps", environment, server.pid)
        finally:
            server.kill()
