"""A store under a prefix of an S3 bucket, on AWS or a compatible server."""

import os
import re
from collections.abc import Callable
from typing import TypeVar

import boto3
import botocore.exceptions as faults
import tenacity
from botocore.config import Config

from results.credentials import redact
from results.store.base import Store, StoreError, StoreUnavailable
from search_spaces.errors import InputError

T = TypeVar("T")
_PASSING = (
    faults.ConnectionError,
    faults.HTTPClientError,
    faults.IncompleteReadError,
    faults.CredentialRetrievalError,
    faults.FlexibleChecksumError,
)
_PASSING_CODES = {"RequestTimeout", "ConditionalRequestConflict", "OperationAborted", "IncompleteBody"}
_REMEDIES = {
    "NoSuchBucket": "Create the bucket, or check its name and AWS_ENDPOINT_URL.",
    "InvalidAccessKeyId": "Check AWS_ACCESS_KEY_ID or AWS_PROFILE.",
    "SignatureDoesNotMatch": "Check AWS_SECRET_ACCESS_KEY.",
    "AccessDenied": "Reading takes s3:ListBucket and GetObject, and a store also PutObject and DeleteObject.",
}


def _code(error: faults.ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, faults.ClientError):
        return isinstance(error, _PASSING) and not isinstance(error, faults.SSLError)
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status in (408, 429, 500, 502, 503, 504) or _code(error) in _PASSING_CODES


class S3Store(Store):
    def __init__(self, address: str, patience: float, role: str = "store") -> None:
        """`patience` is the seconds for which one request outlasts faults that may pass. `role` is for messages."""
        parts = re.fullmatch(r"s3://([\w.-]+)(?:/(.*))?", address, re.IGNORECASE)
        if not parts:  # not quoted: it may hold a password
            raise InputError("An S3 address is s3://bucket/prefix. Keys and endpoints go in the AWS_ variables.")
        self.bucket = parts[1]
        self.prefix = "".join(f"{part}/" for part in (parts[2] or "").split("/") if part)
        self.address = f"s3://{self.bucket}/{self.prefix}".rstrip("/")
        self.patience, self.role = patience, role
        # Retries are ours, because boto3's count attempts rather than time and miss a body that is cut short.
        config = Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=30, max_pool_connections=16)
        try:
            self.client = boto3.Session(region_name=os.environ.get("AWS_REGION")).client("s3", config=config)
        except (faults.BotoCoreError, ValueError) as error:
            raise StoreError(redact(f"Cannot use the {role} {self.address}: {error}")) from None

    def _request(self, call: Callable[[], T]) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_may_pass),
            wait=tenacity.wait_random_exponential(0.1, max=5),
            stop=tenacity.stop_after_delay(self.patience),
            reraise=True,
        )
        try:
            return retrying(call)
        except (faults.BotoCoreError, faults.ClientError) as error:
            cause = f"{error}."
            if isinstance(error, faults.ClientError):
                message = error.response.get("Error", {}).get("Message", "").rstrip(".")
                cause = f"{message} ({_code(error)}). {_REMEDIES.get(_code(error), '')}"
            elif isinstance(error, faults.NoCredentialsError):
                cause += " Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            kind = StoreUnavailable if _may_pass(error) else StoreError
            raise kind(redact(f"Cannot use the {self.role} {self.address}: {cause}").strip()) from None

    def get(self, name: str) -> bytes | None:
        def call() -> bytes | None:
            try:
                return self.client.get_object(Bucket=self.bucket, Key=self.prefix + name)["Body"].read()
            except self.client.exceptions.NoSuchKey:
                return None

        return self._request(call)

    def put(self, name: str, data: bytes) -> None:
        self._request(lambda: self.client.put_object(Bucket=self.bucket, Key=self.prefix + name, Body=data))

    def put_new(self, name: str, data: bytes) -> bytes:
        def call() -> bool:
            try:
                self.client.put_object(Bucket=self.bucket, Key=self.prefix + name, Body=data, IfNoneMatch="*")
            except faults.ClientError as error:
                if _code(error) != "PreconditionFailed":
                    raise
                return False  # taken, perhaps by our own first try
            return True

        while not self._request(call):
            if (held := self.get(name)) is not None:
                return held
        return data

    def list(self, folder: str) -> dict[str, str]:
        found: dict[str, str] = {}
        query = {"Bucket": self.bucket, "Prefix": f"{self.prefix}{folder}/" if folder else self.prefix}
        while True:
            page = self._request(lambda: self.client.list_objects_v2(**query))  # type: ignore[arg-type]
            for item in page.get("Contents", []):
                if not item["Key"].endswith("/"):  # consoles make such markers for folders
                    found[item["Key"].removeprefix(self.prefix)] = item["ETag"]
            if not page["IsTruncated"]:
                return found
            query["ContinuationToken"] = page["NextContinuationToken"]

    def delete(self, name: str) -> None:
        self._request(lambda: self.client.delete_object(Bucket=self.bucket, Key=self.prefix + name))
