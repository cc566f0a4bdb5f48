"""What only S3 can do to a store: faults of the network, of keys, of other providers, and old versions."""

import json
import socket
import uuid

import boto3
import pytest
from botocore.exceptions import ClientError

from results.store.address import open_store
from results.store.base import StoreError, StoreUnavailable
from results.store.checkpoints import Checkpoints
from results.store.ledger import Ledger
from results.store.records import Heartbeat
from tests.store.provider import HOST, Provider, make_certificate
from tests.store.sweeps import contents, new_sweep, stored
from tests.support import invoke
from trainables.data.mirror import read_s3_dataset

LARGE = b"x" * 2**20


@pytest.fixture
def provider(monkeypatch):
    """A function that starts a `Provider`, and points the environment at it."""
    servers, resolve = [], socket.getaddrinfo

    def resolve_to_loopback(host, *arguments, **options):
        return resolve("127.0.0.1" if host.endswith(HOST) else host, *arguments, **options)

    def start(**quirks):
        servers.append(Provider(**quirks))
        monkeypatch.setenv("AWS_ENDPOINT_URL", servers[-1].url)
        return servers[-1]

    monkeypatch.setattr(socket, "getaddrinfo", resolve_to_loopback)
    for name, value in {"AWS_ACCESS_KEY_ID": "someone", "AWS_SECRET_ACCESS_KEY": "password", "no_proxy": "*"}.items():
        monkeypatch.setenv(name, value)
    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    """One that the client trusts."""
    file = make_certificate(tmp_path / "trusted.pem")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(file))
    return file


def test_503s_and_replies_cut_short_are_retried(s3, proxy):
    store = open_store(s3)
    for action in (lambda: store.put("a/b", LARGE), lambda: store.put_new("a/c", b"x"), lambda: store.list("a")):
        proxy.refusals = 3
        action()
        assert proxy.refusals == 0
    proxy.truncations = 2
    assert (store.get("a/b"), proxy.truncations) == (LARGE, 0)


def test_a_store_that_stays_away_is_an_error_in_the_end(s3, proxy):
    proxy.cut = True
    with pytest.raises(StoreUnavailable, match="Cannot use the store"):
        open_store(s3, retry_seconds=0.5).get("a")


@pytest.mark.parametrize(
    ("variable", "words"),
    [("AWS_ACCESS_KEY_ID", "InvalidAccessKeyId"), ("AWS_SECRET_ACCESS_KEY", "SignatureDoesNotMatch")],
)
def test_wrong_keys_are_explained_and_not_shown(s3, monkeypatch, variable, words):
    monkeypatch.setenv(variable, "wrong-key-123")
    result = invoke("run", "--space", "ca_reduction", "--store", s3)
    assert (result.exit_code, words in result.stderr, variable in result.stderr) == (1, True, True)
    assert "wrong-key-123" not in result.output


def test_a_missing_bucket_is_explained(s3):
    result = invoke("run", "--space", "ca_reduction", "--store", "s3://no-such-bucket/x")
    assert (result.exit_code, "Create the bucket" in result.stderr) == (1, True)


@pytest.mark.parametrize("address", ["s3://me:hunter22@bucket/x", "https://me:hunter22@host/x", "s3:/bucket"])
def test_a_malformed_address_is_refused_without_echo(address):
    result = invoke("status", "--store", address)
    assert (result.exit_code, "hunter22" in result.output) == (2, False)


@pytest.mark.parametrize("fault", ["closed in the handshake", "closed in the body", "garbled in the body"])
def test_a_tls_connection_that_breaks_once_is_tried_again(provider, certificate, fault):
    server = provider(certificate=certificate)
    server.objects["store/a"], server.faults = LARGE, [fault]
    assert open_store("s3://pail/store").get("a") == LARGE
    assert (server.faults, server.connections) == ([], 2)


@pytest.mark.parametrize("kind", ["not trusted", "of another host"])
def test_a_bad_certificate_is_final_at_the_first_try(provider, certificate, tmp_path, monkeypatch, kind):
    other = make_certificate(tmp_path / "other.pem", HOST if kind == "not trusted" else "other.localhost")
    if kind == "of another host":
        monkeypatch.setenv("AWS_CA_BUNDLE", str(other))
    server = provider(certificate=other)
    with pytest.raises(StoreError, match="AWS_CA_BUNDLE") as error:
        open_store("s3://pail/store", retry_seconds=5).get("a")
    assert (error.type, server.connections) == (StoreError, 1)


PROVIDERS = {
    "refuses path style and the condition": {
        "path_style": "SecondLevelDomainForbidden",
        "condition": (501, "NotImplemented"),
    },
    "refuses path style and ignores the condition": {"path_style": "PathStyleDomainForbidden", "condition": "ignored"},
    "refuses the condition with a code of its own": {"condition": (400, "ExcessHeaderValues")},
}


@pytest.mark.parametrize("quirks", PROVIDERS.values(), ids=PROVIDERS)
def test_another_provider_serves_data_and_says_why_it_is_no_store(provider, certificate, tiny_data, quirks):
    server = provider(certificate=certificate, **quirks)
    data_files = {f"data/{name}": data for name, data in contents(tiny_data.parent).items()}
    server.objects.update(data_files)
    data = read_s3_dataset(f"s3://pail-{uuid.uuid4().hex}/data", 0, print)
    assert (len(data.train), len(data.val), len(data.test)) == (18, 8, 8)
    with pytest.raises(StoreError, match=r"does not honour conditional writes .* still works for --data"):
        Ledger.open("s3://pail/store").check_access()
    assert server.objects == data_files


def test_a_provider_that_refuses_only_path_style_and_checksums_is_a_store(provider, certificate):
    provider(certificate=certificate, path_style="SecondLevelDomainForbidden")
    stored(open_store("s3://pail/store"), new_sweep())
    [status] = json.loads(invoke("status", "--store", "s3://pail/store", "--json").stdout)["sweeps"]
    assert status["counts"]["done"] == 6


def test_the_provider_does_refuse_what_boto3_sends_by_default(provider):
    provider()
    with pytest.raises(ClientError, match="InvalidArgument"):
        boto3.Session().client("s3").put_object(Bucket="pail", Key="a", Body=b"x")


def test_in_a_versioned_bucket_what_is_deleted_is_gone_for_good(s3):
    store = open_store(f"s3://{uuid.uuid4().hex}/store")
    client = store.client
    client.create_bucket(Bucket=store.bucket)
    client.put_bucket_versioning(Bucket=store.bucket, VersioningConfiguration={"Status": "Enabled"})

    def billed():
        listing = client.list_object_versions(Bucket=store.bucket)
        return sorted(item["Key"] for item in listing.get("Versions", []) + listing.get("DeleteMarkers", []))

    ledger, checkpoints = Ledger(store), Checkpoints(store, "key", "attempt")
    ledger.check_access()
    for step in range(1, 6):
        checkpoints.save(step, b"%d" % step)
        ledger.save_heartbeat("s", "a" * 12, Heartbeat(seed=0, progress={}))
    assert sum("checkpoints/" in key for key in billed()) == 2
    store.put("heartbeats/s/aaaaaaaaaaaa.json.mine", b"starts with the same name")
    checkpoints.delete_all()
    ledger.delete_heartbeat("s", "a" * 12)
    assert billed() == ["store/format.json", "store/heartbeats/s/aaaaaaaaaaaa.json.mine"]
    assert store.advice is None


def test_without_the_right_to_delete_versions_the_rule_is_given_before_training(provider):
    provider(hides_deleted=True)
    ledger = Ledger.open("s3://pail/store")
    ledger.check_access()
    assert "a lifecycle rule that expires noncurrent versions under store/checkpoints/" in ledger.store.advice
