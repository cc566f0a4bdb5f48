"""A relay in front of a loopback server that can refuse, cut and stall its traffic."""

import math
import socket
import socketserver
import threading
from contextlib import suppress

_BUSY = b"<Error><Code>SlowDown</Code><Message>Slow down</Message></Error>"


class FaultyProxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.port = port
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.refusals = 0  # requests still to be answered with 503
        self.truncations = 0  # large replies still to be cut short
        self.records = math.inf  # runs that may still finish: the records of any others are answered with 503
        self.checkpoints = math.inf  # that may still be uploaded, likewise
        self.cut = False  # while it is set, each request ends its connection
        self.dropped = 0  # requests that did so
        self.stall_next_checkpoint = False
        self.stalled = threading.Event()  # set once an upload hangs, part of the way through
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def refuses(self, request: bytes) -> bool:
        if self.refusals > 0:
            self.refusals -= 1
            return True
        if request.startswith(b"PUT ") and b"/runs/" in request:
            if self.records < 1:
                return True
            self.records -= 1
        if request.startswith(b"PUT ") and b"/checkpoints/" in request:
            if self.checkpoints < 1:
                return True
            self.checkpoints -= 1
        return False

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    server: FaultyProxy

    def handle(self) -> None:
        proxy = self.server
        with suppress(OSError), socket.create_connection(("127.0.0.1", proxy.port)) as upstream:
            threading.Thread(target=self._replies, args=(upstream,), daemon=True).start()
            allowance = None
            while data := self.request.recv(2**16):
                if proxy.cut:
                    proxy.dropped += 1
                    break
                line = data[:500].partition(b"\r\n")[0]
                if line.endswith(b" HTTP/1.1") and proxy.refuses(line):
                    head = f"HTTP/1.1 503 Slow Down\r\nContent-Length: {len(_BUSY)}\r\nConnection: close\r\n\r\n"
                    self.request.sendall(head.encode() + _BUSY)
                    break
                if line.startswith(b"PUT ") and b"/checkpoints/" in line and proxy.stall_next_checkpoint:
                    proxy.stall_next_checkpoint, allowance = False, 2**20
                if allowance is not None and (allowance := allowance - len(data)) < 0:
                    proxy.stalled.set()
                    continue  # the rest never arrives
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)

    def _replies(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            sent = 0
            while data := upstream.recv(2**16):
                sent += len(data)
                if sent > 2**18 and self.server.truncations > 0:
                    self.server.truncations -= 1
                    break
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)
