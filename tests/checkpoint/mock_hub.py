"""A Hugging Face hub on loopback, faithful enough for huggingface_hub, with faults on request."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

REPO = "maker/model"
PAGE_SIZE = 3


def in_lfs(name):
    return name.endswith((".safetensors", ".gguf", ".bin"))


def git_sha1(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def blob_name(name, content):
    return hashlib.sha256(content).hexdigest() if in_lfs(name) else git_sha1(content)


@dataclass
class Request:
    server: str
    path: str
    range: str | None
    authorization: str | None


@dataclass
class Fault:
    """What happens to one download."""

    status: int | None = None
    drop_after: int | None = None
    stall_after: int | None = None  # until MockHub.release is set
    content: bytes | None = None


class MockHub:
    """Serves `files` as REPO. LFS files are redirected to a second server, as on the real hub."""

    def __init__(self, tls=None):
        self.files = {}
        self.faults = {}  # file name -> a Fault for each of its next downloads
        self.edits = {}  # file name -> fields to replace in its entry of the listing
        self.revision = None  # replaces the commit
        self.status = None  # the answer to every request
        self.honours_range = True
        self.pages_on_cdn = False
        self.requests = []
        self.release = threading.Event()
        self.servers = []
        self.url = self._start("hub", tls)
        self.cdn_url = self._start("cdn", tls)

    def _start(self, name, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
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

    def entries(self):
        folders = {name.rpartition("/")[0] for name in self.files} - {""}
        entries = [{"type": "directory", "oid": "0" * 40, "path": name} for name in sorted(folders)]
        for name, content in self.files.items():
            entry = {"type": "file", "path": name, "size": len(content), "oid": git_sha1(content)}
            if in_lfs(name):
                lfs = {"oid": blob_name(name, content), "size": len(content), "pointerSize": 130}
                entry["lfs"] = lfs
            entries.append(entry | self.edits.get(name, {}))
        return entries


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.hub = self.server.hub
        url = urlsplit(self.path)
        path = unquote(url.path)
        if self.command == "GET":
            headers = self.headers["Range"], self.headers["Authorization"]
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

        fault = hub.faults[name].pop(0) if hub.faults.get(name) else Fault()
        if fault.status:
            self.reply(fault.status, b"an error page")
            return
        content = fault.content or content
        status, first = 200, 0
        if self.headers["Range"] and hub.honours_range:
            status, first = 206, int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
        self.reply(status, content[first:], headers, fault.stall_after or fault.drop_after)
        if fault.stall_after:
            hub.release.wait()
            self.wfile.write(content[first + fault.stall_after :])
