"""A store under a prefix of an S3 bucket, on AWS or on a compatible server."""

import base64
import hashlib
import os
import re
from collections.abc import Callable
from typing import Any, TypeVar

import boto3
import botocore.exceptions as faults
import tenacity
import urllib3.exceptions
from botocore.config import Config

from results.credentials import redact
from results.store.base import Listed, Store, StoreError, StoreUnavailable
from search_spaces.errors import InputError

T = TypeVar("T")
_PASSING_FAULTS = (
    faults.ConnectionError,
    faults.HTTPClientError,
    faults.IncompleteReadError,
    faults.CredentialRetrievalError,
    faults.FlexibleChecksumError,
    urllib3.exceptions.SSLError,  # boto3 lets this one through when TLS breaks in the middle of a download
)
_ALL_FAULTS = (faults.BotoCoreError, faults.ClientError, urllib3.exceptions.SSLError)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PASSING_CODES = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "IncompleteBody", "BadDigest"}
# How Alibaba OSS and Tencent COS say that the bucket's name must be part of the host name.
_WANTS_BUCKET_IN_HOST = {"SecondLevelDomainForbidden", "PathStyleDomainForbidden"}
_REMEDIES = {
    "NoSuchBucket": "Create the bucket, or check its name and AWS_ENDPOINT_URL.",
    "InvalidAccessKeyId": "Check AWS_ACCESS_KEY_ID or AWS_PROFILE.",
    "SignatureDoesNotMatch": "Check AWS_SECRET_ACCESS_KEY.",
    **dict.fromkeys(_WANTS_BUCKET_IN_HOST, "AWS_ENDPOINT_URL must be the provider's host name, without the bucket."),
    "AccessDenied": "Reading needs s3:ListBucket and s3:GetObject. A store needs s3:PutObject and s3:DeleteObject too.",
}


def _code(error: faults.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _status(error: faults.ClientError) -> int | None:
    return error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")


def _may_pass(error: BaseException) -> bool:
    """Whether the same request may work later. Of TLS faults, only a bad certificate is final."""
    if isinstance(error, faults.ClientError):
        return _status(error) in _PASSING_STATUSES or _code(error) in _PASSING_CODES
    is_bad_certificate = re.search("CERTIFICATE_VERIFY_FAILED|doesn't match|No such file", str(error))
    return isinstance(error, _PASSING_FAULTS) and not is_bad_certificate


class S3Store(Store):
    """Keys, the endpoint and the region come from boto3's usual settings."""

    def __init__(self, address: str, retry_seconds: float, role: str = "store") -> None:
        """Each request is tried again for `retry_seconds` after a fault that may pass. `role` is for messages."""
        parts = re.fullmatch(r"s3://([\w.-]+)(?:/(.*))?", address, re.IGNORECASE)
        if not parts:  # the address is not quoted, because it may hold a password
            raise InputError("An S3 address is s3://bucket/prefix. Keys and endpoints go in the AWS_ variables.")
        self.bucket = parts[1]
        self.prefix = "".join(f"{part}/" for part in (parts[2] or "").split("/") if part)
        self.address = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        self.retry_seconds = retry_seconds
        self.role = role
        self.client = self._make_client(Config())

    def _make_client(self, addressing: Config) -> Any:
        config = Config(
            # Retries are ours, because boto3 counts attempts in place of time, and misses a body that is cut short.
            retries={"total_max_attempts": 1},
            connect_timeout=5,
            read_timeout=30,
            max_pool_connections=16,
            # Most other providers refuse boto3's own checksums. Uploads carry Content-MD5, which all of them check.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        try:
            session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
            return session.client("s3", config=config.merge(addressing))
        except (faults.BotoCoreError, ValueError) as error:
            raise StoreError(redact(f"Cannot use the {self.role} {self.address}: {error}")) from None

    def _request(self, call: Callable[[], T]) -> T:
        """Make a request, with retries. A fault that remains becomes a StoreError that says what to do."""

        def addressed_call() -> T:
            try:
                return call()
            except faults.ClientError as error:
                if _code(error) not in _WANTS_BUCKET_IN_HOST:
                    raise
                self.client = self._make_client(Config(s3={"addressing_style": "virtual"}))
                return call()

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_random_exponential(0.1, max=5),
            stop=tenacity.stop_after_delay(self.retry_seconds),
            reraise=True,
        )
        try:
            return retrying(addressed_call)
        except _ALL_FAULTS as error:
            kind = StoreUnavailable if _may_pass(error) else StoreError
            raise kind(redact(f"Cannot use the {self.role} {self.address}: {_explain(error)}")) from None

    def get(self, name: str) -> bytes | None:
        def download() -> bytes | None:
            try:
                return bytes(self.client.get_object(Bucket=self.bucket, Key=self.prefix + name)["Body"].read())
            except faults.ClientError as error:
                if _code(error) != "NoSuchKey":
                    raise
                return None

        return self._request(download)

    def _upload(self, name: str, data: bytes, **conditions: str) -> None:
        checksum = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        self.client.put_object(Bucket=self.bucket, Key=self.prefix + name, Body=data, ContentMD5=checksum, **conditions)

    def put(self, name: str, data: bytes) -> None:
        self._request(lambda: self._upload(name, data))

    def put_new(self, name: str, data: bytes) -> bytes:
        def upload_unless_taken() -> bool:
            try:
                self._upload(name, data, IfNoneMatch="*")
            except faults.ClientError as error:
                if _status(error) == 412:
                    return False  # taken, perhaps by our own first try
                raise
            return True

        while not self._request(upload_unless_taken):
            if (held := self.get(name)) is not None:
                return held
        return data

    def check_conditional_writes(self, name: str, content: bytes) -> None:
        """Some providers ignore the condition, and others refuse it, each with an error code of its own."""
        try:
            if self.put_new(name, b"other") == content:
                return
            reply = ""
        except StoreUnavailable:
            raise
        except StoreError as refusal:
            reply = f"\n{refusal}"
        raise StoreError(
            f"{self.address} cannot be a store, because its server does not honour conditional writes "
            "(the If-None-Match header). Use a folder, AWS S3 or MinIO as the --store. "
            f"This bucket still works for --data.{reply}"
        )

    def list(self, folder: str) -> dict[str, Listed]:
        prefix = f"{self.prefix}{folder}/" if folder else self.prefix

        def list_all() -> dict[str, Listed]:
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
            objects = (item for page in pages for item in page.get("Contents", []))
            return {
                item["Key"].removeprefix(self.prefix): Listed(item["ETag"], item["Size"])
                for item in objects
                if not item["Key"].endswith("/")  # web consoles make such markers for folders
            }

        return self._request(list_all)

    def delete(self, name: str) -> None:
        key = self.prefix + name
        reply = self._request(lambda: self.client.delete_object(Bucket=self.bucket, Key=key))
        if reply.get("DeleteMarker") and not self.advice:
            self._request(lambda: self._delete_versions(key))

    def _delete_versions(self, key: str) -> None:
        """A versioned bucket only hides a deleted object, and goes on billing for it."""
        try:
            pages = self.client.get_paginator("list_object_versions").paginate(Bucket=self.bucket, Prefix=key)
            versions = [item for page in pages for item in page.get("Versions", []) + page.get("DeleteMarkers", [])]
            for version in versions:
                if version["Key"] == key:
                    self.client.delete_object(Bucket=self.bucket, Key=key, VersionId=version["VersionId"])
        except faults.ClientError as error:
            if _may_pass(error):
                raise
            self.advice = (
                f"The bucket {self.bucket} keeps old versions, so you pay for every deleted checkpoint. "
                "Allow s3:ListBucketVersions and s3:DeleteObjectVersion, or add a lifecycle rule that expires "
                f"noncurrent versions under {self.prefix}checkpoints/ after one day."
            )


def _explain(error: Exception) -> str:
    if isinstance(error, faults.ClientError):
        message = error.response.get("Error", {}).get("Message", "").rstrip(".")
        return f"{message} ({_code(error)}). {_REMEDIES.get(_code(error), '')}".strip()
    if isinstance(error, faults.NoCredentialsError):
        return f"{error}. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    if isinstance(error, faults.SSLError) and not _may_pass(error):
        return f"{error}. If the server has a certificate of its own, name it in AWS_CA_BUNDLE."
    if isinstance(error, faults.ConnectionError):
        return f"{error}. Check the network and AWS_ENDPOINT_URL."
    return f"{error}."
