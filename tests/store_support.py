"""Object-store servers on loopback, behind a proxy that lists the requests and can answer 503."""

import contextlib
import http.client
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from cluster_support import free_port, serving


@dataclass
class Request:
    method: str
    path: str
    sent: int
    received: int = 0


class Proxy(ThreadingHTTPServer):
    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.target, self.url = port, f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def handle_error(self, request, client_address):
        """A client may hang up at any time."""

    def reset(self):
        self.requests, self.refused = [], []
        self.refuses = lambda request: False
        self.transcodes = lambda request: False


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # Cloud Storage has an upload's name in its body.
        name = body[:400].decode(errors="replace") if self.path.startswith("/upload") else ""
        request = Request(self.command, unquote(self.path) + name, len(body))
        if self.server.refuses(request):
            self.server.refused.append(request)
            return self.answer(503, {"Content-Length": "0"}, b"")
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as connection:
            headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
            if self.server.transcodes(request):  # as Cloud Storage does with an object that it holds compressed
                headers.pop("Range", None)
            connection.request(self.command, self.path, body, headers)
            response = connection.getresponse()
            data = response.read()
        request.received = len(data)
        self.server.requests.append(request)
        headers = {name.title(): value for name, value in response.getheaders() if name.lower() != "connection"}
        if self.server.transcodes(request):
            headers["Content-Encoding"] = "gzip"
        return self.answer(response.status, {"Content-Length": str(len(data))} | headers, data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def answer(self, status, headers, data):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


@dataclass
class Store:
    url: str
    """Of its bucket."""
    options: dict
    """The runner options that lead to it."""
    proxy: Proxy


@contextlib.contextmanager
def _behind_proxy(*arguments, port):
    with serving(*arguments, "--host", "127.0.0.1", "--port", port, port=port), Proxy(port) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@contextlib.contextmanager
def s3_server():
    """moto. The environment's own endpoint stays a dead one."""
    with _behind_proxy("-m", "moto.server", port=free_port()) as proxy:
        s3_client(proxy.url).create_bucket(Bucket="bucket")
        yield Store("s3://bucket", {"s3_endpoint_url": proxy.url}, proxy)


def s3_client(endpoint):
    import boto3

    return boto3.client("s3", endpoint_url=endpoint)


@contextlib.contextmanager
def gcs_server():
    arguments = ["-m", "gcp_storage_emulator", "start", "--default-bucket", "bucket", "--no-store-on-disk", "--quiet"]
    with _behind_proxy(*arguments, port=free_port()) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", proxy.url)
        yield Store("gs://bucket", {}, proxy)
