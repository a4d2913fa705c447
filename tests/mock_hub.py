"""A Hugging Face Hub on loopback, with the Xet download protocol: https://huggingface.co/docs/xet."""

import hashlib
import json
import os
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

COMMIT = "c" * 40
CHUNK_BYTES = 2**16
CHUNK_HEADER_BYTES = 8


class MockHub(ThreadingHTTPServer):
    """`fault` is None, "damaged" (one byte), "dropped" (no body) or "unresponsive". `paths` lists the requests."""

    def __init__(self, uses_xet):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.url, self.uses_xet = f"http://127.0.0.1:{self.server_port}", uses_xet
        self.repositories, self.xet_files, self.xet_hashes = {}, {}, {}
        self.fault, self.paths, self.closed = None, [], threading.Event()

    def add_repository(self, name, files, commit=COMMIT):
        self.repositories[name] = commit, files
        for file_name, data in files.items():
            if self.uses_xet and file_name.endswith((".safetensors", ".onnx")):
                self.xet_hashes[name, file_name] = xet_hash = compute_xet_hash(data)
                self.xet_files[xet_hash] = data

    def create_environment(self, home):
        """A user's environment: the client has its default settings, and its cache is under `home`."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "XDG_"))}
        return environment | {"HOME": str(home), "HF_ENDPOINT": self.url, "no_proxy": "127.0.0.1"}


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.paths.append(path)
        if self.server.fault == "unresponsive":
            self.server.closed.wait()
            return
        try:
            status, headers, body = self.route(path.strip("/").split("/"))
        except KeyError:
            status, headers, body = 404, {"X-Error-Code": "RepoNotFound"}, b""
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET" and self.server.fault != "dropped":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def route(self, segments):
        match segments:
            case ["api", "models", _, _, "xet-read-token", *_]:
                url, expiry = self.server.url, int(time.time()) + 3600
                headers = {"X-Xet-Cas-Url": url, "X-Xet-Access-Token": "mock", "X-Xet-Token-Expiration": expiry}
                return 200, headers, {"casUrl": url, "accessToken": "mock", "exp": expiry}
            case ["api", "models", owner, name, "tree", *_]:
                return 200, {}, self.list_files(f"{owner}/{name}")
            case ["api", "models", owner, name, *_]:
                return 200, {}, {"id": f"{owner}/{name}", "sha": self.server.repositories[f"{owner}/{name}"][0]}
            case [owner, name, "resolve", _, *path]:
                return self.resolve_file(f"{owner}/{name}", "/".join(path))
            case ["v1", "reconstructions", xet_hash]:
                return self.reconstruct_file(xet_hash)
            case ["xorbs", xet_hash]:
                start, end = self.parse_range()
                return 206, {}, encode_xorb(self.apply_damage(self.server.xet_files[xet_hash]))[start:end]
        raise KeyError(segments)

    def list_files(self, repository):
        entries = []
        for name, data in self.server.repositories[repository][1].items():
            entries.append({"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()})
            if xet_hash := self.server.xet_hashes.get((repository, name)):
                lfs = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
                entries[-1] |= {"xetHash": xet_hash, "lfs": lfs}
        return entries

    def resolve_file(self, repository, name):
        commit, files = self.server.repositories[repository]
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(files[name]).hexdigest()}"'}
        if xet_hash := self.server.xet_hashes.get((repository, name)):
            token_url = f"{self.server.url}/api/models/{repository}/xet-read-token/{commit}"
            headers |= {"X-Xet-Hash": xet_hash, "Link": f'<{token_url}>; rel="xet-auth"'}
        return 200, headers, self.apply_damage(files[name])

    def reconstruct_file(self, xet_hash):
        """Each file is one xorb, which has the file's hash."""
        size, (start, end) = len(self.server.xet_files[xet_hash]), self.parse_range()
        if start >= size:
            return 416, {}, b""
        first, stop = start // CHUNK_BYTES, -(-min(end, size) // CHUNK_BYTES)
        chunks, data_end = {"start": first, "end": stop}, min(stop * CHUNK_BYTES, size)
        url_range = {
            "start": first * (CHUNK_BYTES + CHUNK_HEADER_BYTES),
            "end": data_end + stop * CHUNK_HEADER_BYTES - 1,
        }
        fetch = {"range": chunks, "url": f"{self.server.url}/xorbs/{xet_hash}", "url_range": url_range}
        term = {"hash": xet_hash, "unpacked_length": data_end - first * CHUNK_BYTES, "range": chunks}
        return (
            200,
            {},
            {"offset_into_first_range": start % CHUNK_BYTES, "terms": [term], "fetch_info": {xet_hash: [fetch]}},
        )

    def parse_range(self):
        start, last = self.headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        return int(start), int(last or 2**62) + 1

    def apply_damage(self, data):
        return change_last_byte(data) if self.server.fault == "damaged" else data

    def log_message(self, *arguments):
        pass


def change_last_byte(data):
    return data[:-1] + bytes([data[-1] ^ 1])


def encode_xorb(data):
    """Uncompressed chunks. A header is the version, the stored size, the compression type and the original size."""
    chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    return b"".join(2 * (b"\0" + len(chunk).to_bytes(3, "little")) + chunk for chunk in chunks)


def compute_xet_hash(data):
    import hf_xet

    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / "file").write_bytes(data)
        return hf_xet.hash_files([str(path)])[0].hash


@contextmanager
def serve_hub(uses_xet=True):
    with MockHub(uses_xet) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closed.set()
            server.shutdown()
