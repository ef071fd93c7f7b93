"""A Hugging Face hub on loopback, faithful enough for huggingface_hub, with faults on request."""

import hashlib
import json
import ssl
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "maker/model"
PAGE_SIZE = 3
DOWNLOAD_RANGE = 64 << 20  # what the program asks for at a time, unless it wants only a header


def in_lfs(name):
    return name.endswith((".safetensors", ".gguf", ".bin"))


def git_sha1(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def blob_name(name, content):
    return hashlib.sha256(content).hexdigest() if in_lfs(name) else git_sha1(content)


def self_signed(folder):
    """A TLS context for MockHub, and the certificate that a client must trust."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mock"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return tls, certificate


@dataclass
class Request:
    server: str
    path: str
    range: str | None
    authorization: str | None
    port: int  # the client's, which tells its connections apart
    time: float = field(default_factory=time.monotonic)


@dataclass
class Fault:
    """What happens to one download."""

    status: int | None = None
    headers: dict | None = None  # with the status
    drop_after: int | None = None
    stall_after: int | None = None  # until MockHub.release is set
    content: bytes | None = None
    delay: float = 0  # seconds before the answer starts


class MockHub:
    """Serves `files` as REPO. LFS files are redirected to a second server, as on the real hub."""

    def __init__(self, tls=None):
        self.files = {}
        self.faults = {}  # file name or Range header -> a Fault for each of its next downloads
        self.edits = {}  # file name -> fields to replace in its entry of the listing
        # file name -> a size to which zeros pad it. Only short parts are served: more is a 410.
        self.padded = {}
        self.refused = []  # the Range header of each such 410
        self.largest_answer = None  # a request for more bytes is a 400, as on the real hub
        self.revision = None  # replaces the commit
        self.status = None  # the answer to every request
        self.honours_range = True
        self.pages_on_cdn = False
        self.requests = []
        self.sent = []  # (file name, bytes) for each answer with a file's content
        self.release = threading.Event()
        self.servers = []
        self.url = self._start("hub", tls)
        self.cdn_url = self._start("cdn", tls)

    def _start(self, name, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.socket.listen(64)  # the default of 5 drops connections that come at once
        server.hub, server.name = self, name
        server.handle_error = lambda *_: None  # tests kill clients in mid-request
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        self.release.set()
        while self.servers:
            server = self.servers.pop()
            server.shutdown()
            server.server_close()

    @property
    def commit(self):
        return self.revision or git_sha1(b"".join(self.files.values()))

    def downloads(self, name):
        """The Range header of each request for the content of `name`."""
        server = "cdn" if in_lfs(name) else "hub"
        return [
            r.range for r in self.requests if r.server == server and r.path.endswith("/" + name)
        ]

    def bytes_sent(self, name):
        return sum(count for file, count in self.sent if file == name)

    def entries(self):
        folders = {name.rpartition("/")[0] for name in self.files} - {""}
        entries = [{"type": "directory", "oid": "0" * 40, "path": name} for name in sorted(folders)]
        for name, content in self.files.items():
            size = self.padded.get(name, len(content))
            entry = {"type": "file", "path": name, "size": size, "oid": git_sha1(content)}
            if in_lfs(name):
                lfs = {"oid": blob_name(name, content), "size": size, "pointerSize": 130}
                entry["lfs"] = lfs
            entries.append(entry | self.edits.get(name, {}))
        return entries


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # keeps connections open
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.hub = self.server.hub
        url = urlsplit(self.path)
        path = unquote(url.path)
        if self.command == "GET":
            headers = self.headers["Range"], self.headers["Authorization"], self.client_address[1]
            hub.requests.append(Request(self.server.name, path, *headers))

        name = path.removeprefix(f"/{REPO}/resolve/").partition("/")[2]
        if hub.status:
            self.reply(hub.status)
        elif path == f"/api/models/{REPO}/revision/main":
            self.reply(200, json.dumps({"id": REPO, "sha": hub.commit}).encode())
        elif path == f"/api/models/{REPO}/tree/{hub.commit}":
            self.send_page(path, int(parse_qs(url.query).get("cursor", [0])[0]))
        elif name in hub.files:
            self.send_file(path, name)
        else:
            self.reply(404)

    do_HEAD = do_GET  # the name that http.server looks for

    def reply(self, status, body=b"", headers=None, cut=None):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])
        if cut is not None:
            self.close_connection = True

    def send_page(self, path, first):
        entries = self.hub.entries()
        end = first + PAGE_SIZE
        host = self.hub.cdn_url if self.hub.pages_on_cdn else self.hub.url
        link = {"Link": f'<{host}{path}?cursor={end}>; rel="next"'} if end < len(entries) else {}
        self.reply(200, json.dumps(entries[first:end]).encode(), link)

    def send_file(self, path, name):
        hub = self.hub
        content = hub.files[name]
        etag = f'"{blob_name(name, content)}"'
        headers = {"X-Repo-Commit": hub.commit, "ETag": etag}
        if in_lfs(name) and self.server.name == "hub":
            headers |= {"X-Linked-Etag": etag, "X-Linked-Size": len(content)}
            self.reply(302, b"Found", headers | {"Location": hub.cdn_url + quote(path)})
            return

        faults = hub.faults.get(self.headers["Range"]) or hub.faults.get(name)
        fault = faults.pop(0) if faults else Fault()
        time.sleep(fault.delay)
        if fault.status:
            self.reply(fault.status, b"an error page", fault.headers)
            return
        content = fault.content or content
        size = hub.padded.get(name, len(content))
        asked = self.headers["Range"] or "bytes=0-"
        first, _, last = asked.removeprefix("bytes=").partition("-")
        start, end = int(first), min(int(last or size) + 1, size)
        if name in hub.padded and (not last or end - start >= DOWNLOAD_RANGE):
            hub.refused.append(self.headers["Range"])
            self.reply(410)
            return
        if hub.largest_answer and end - start > hub.largest_answer:
            self.reply(400)
            return
        status, body = 200, content
        if self.headers["Range"] and hub.honours_range:
            status, body = 206, content[start:end].ljust(end - start, b"\0")
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        cut = fault.stall_after or fault.drop_after
        hub.sent.append((name, len(body[:cut])))
        self.reply(status, body, headers, cut)
        if fault.stall_after:
            hub.release.wait()
            self.wfile.write(body[fault.stall_after :])
