"""A small S3 server on loopback, with the quirks that other providers are reported to have.

It has one bucket under every name, and checks no signature. Like those providers, it refuses boto3's own checksums.
"""

import hashlib
import os
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

HOST = "storage.localhost"


def make_certificate(file, host=HOST):
    """Write a self-signed certificate and its key into one file."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -out -"
    names = ["-subj", f"/CN={host}", "-addext", f"subjectAltName=DNS:{host},DNS:*.{host}"]
    file.write_bytes(subprocess.run([*command.split(), *names], check=True, capture_output=True).stdout)
    return file


class Provider(ThreadingHTTPServer):
    def __init__(self, certificate=None, path_style=None, condition=None, hides_deleted=False):
        """Start serving.

        Args:
            certificate: With one, it speaks TLS.
            path_style: The error code for a request that has the bucket in its path.
            condition: What becomes of If-None-Match: it is "ignored", or refused with a status and a code.
            hides_deleted: It acts as a versioned bucket whose versions the client may not list.
        """
        super().__init__(("127.0.0.1", 0), _Handler)
        self.path_style, self.condition, self.hides_deleted = path_style, condition, hides_deleted
        self.objects = {}
        self.faults = []  # each happens once
        self.connections = 0
        self.url = f"{'https' if certificate else 'http'}://{HOST}:{self.server_port}"
        self.tls = None
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def has_fault(self, fault):
        if fault not in self.faults:
            return False
        self.faults.remove(fault)
        return True

    def finish_request(self, connection, address):
        self.connections += 1
        if self.has_fault("closed in the handshake"):
            connection.recv(2**16)
            return
        with suppress(OSError), self.tls.wrap_socket(connection, server_side=True) if self.tls else connection as ready:
            super().finish_request(ready, address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        key, query = unquote(url.path)[1:], parse_qs(url.query, keep_blank_values=True)
        if self.headers["Host"].startswith(HOST):
            if server.path_style:
                return self._refuse(403, server.path_style)
            key = key.partition("/")[2]
        if any("checksum" in name.lower() for name in self.headers):
            return self._refuse(400, "InvalidArgument")

        if self.command == "PUT":
            return self._put(key, body)
        if self.command == "DELETE":
            server.objects.pop(key, None)
            return self._reply(204, headers={"x-amz-delete-marker": "true"} if server.hides_deleted else {})
        if "versions" in query:
            return self._refuse(403, "AccessDenied")
        if "list-type" in query:
            return self._list(query["prefix"][0])
        return self._reply(200, server.objects[key]) if key in server.objects else self._refuse(404, "NoSuchKey")

    do_PUT = do_DELETE = do_GET

    def _put(self, key, body):
        condition = self.server.condition
        if "If-None-Match" in self.headers and condition != "ignored":
            if condition:
                return self._refuse(*condition)
            if key in self.server.objects:
                return self._refuse(412, "PreconditionFailed")
        self.server.objects[key] = body
        return self._reply(200)

    def _list(self, prefix):
        items = "".join(
            f"<Contents><Key>{key}</Key><ETag>{hashlib.sha256(data).hexdigest()}</ETag><Size>{len(data)}</Size></Contents>"
            for key, data in self.server.objects.copy().items()
            if key.startswith(prefix)
        )
        self._reply(200, f"<ListBucketResult>{items}</ListBucketResult>".encode())

    def _refuse(self, status, code):
        error = f"<Error><Code>{code}</Code><Message>Refused</Message></Error>"
        self._reply(status, error.encode(), {"Connection": "close"})

    def _reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        half = len(body) // 2
        self.wfile.write(body[:half])
        if self.server.has_fault("closed in the body"):
            self.close_connection = True
        elif self.server.has_fault("garbled in the body"):
            os.write(
                self.connection.fileno(), b"\x17\x03\x03\x00\x40" + bytes(64)
            )  # a TLS record that does not decrypt
            self.rfile.read(1)  # until the client hangs up
            self.close_connection = True
        else:
            self.wfile.write(body[half:])
