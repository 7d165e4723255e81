"""A loopback server that speaks as much of the Hub's protocol as huggingface_hub needs."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}  # repo: {commit: {file: bytes}}, oldest first
        self.private, self.blobs, self.downloads = {}, {}, []
        self.faults = {}  # a pattern of requests: a status, or "drop"

    def files(self, repo):
        return next(reversed(self.commits.get(repo, {}).values()), {})

    def commit(self, repo, files):
        history = self.commits.setdefault(repo, {})
        name = hashlib.sha1(f"{repo}{len(history)}".encode()).hexdigest()
        history[name] = self.files(repo) | files
        return name


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, body=b"", status=200, headers=()):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def failed(self):
        for pattern, fault in self.server.faults.items():
            if re.search(pattern, f"{self.command} {self.path}"):
                if fault != "drop":
                    self.reply({"error": "Not now."}, fault)
                return True
        return False

    def describe(self, repo):
        hub = self.server
        files = [{"rfilename": name} for name in hub.files(repo)]
        commit, private = next(reversed(hub.commits[repo])), hub.private.get(repo, False)
        return self.reply({"id": repo, "sha": commit, "private": private, "siblings": files})

    def do_GET(self):
        if self.failed():
            return None
        if match := re.fullmatch(r"/api/models/([^/]+/[^/?]+)(/revision/.*|\?.*)?", self.path):
            return self.describe(match[1])
        match = re.fullmatch(r"/(.+)/resolve/([^/]+)/(.+)", self.path)
        if not match or match[1] not in self.server.commits:
            return self.reply(status=404, headers={"X-Error-Code": "RepoNotFound"})
        repo, revision, name = match.groups()
        history = self.server.commits[repo]
        commit = next(reversed(history)) if revision == "main" else revision
        if commit not in history:
            return self.reply(status=404, headers={"X-Error-Code": "RevisionNotFound"})
        headers = {"X-Repo-Commit": commit}
        if name not in history[commit]:
            return self.reply(status=404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        if self.command == "GET":
            self.server.downloads.append(name)
        content = history[commit][name]
        etag = f'"{hashlib.sha256(content).hexdigest()}"'
        return self.reply(content, headers=headers | {"ETag": etag})

    do_HEAD = do_GET

    def do_PUT(self):
        self.server.blobs[self.path.rpartition("/")[2]] = self.body()
        if not self.failed():
            self.reply()

    def do_POST(self):
        hub, body = self.server, self.body()
        if self.failed():
            return None
        if match := re.fullmatch(r"/api/models/(.+)/commit/main", self.path):
            entries = [json.loads(line)["value"] for line in body.splitlines()[1:]]
            files = {
                e["path"]: hub.blobs[e["oid"]] if "oid" in e else base64.b64decode(e["content"])
                for e in entries
            }
            commit = hub.commit(match[1], files)
            link = f"{hub.url}/{match[1]}/commit/{commit}"
            return self.reply({"commitUrl": link, "commitOid": commit})
        request = json.loads(body)
        if self.path == "/api/repos/create":
            repo = f"{request['organization']}/{request['name']}"
            if repo in hub.commits:
                return self.reply({"error": "It exists.", "url": f"{hub.url}/{repo}"}, 409)
            hub.commit(repo, {})
            hub.private[repo] = request.get("private") or request.get("visibility") == "private"
            return self.reply({"url": f"{hub.url}/{repo}"})
        if "/preupload/" in self.path:
            modes = {f["path"]: "lfs" if f["size"] > 1e5 else "regular" for f in request["files"]}
            files = [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]
            return self.reply({"files": files})
        if self.path.endswith("/objects/batch"):
            objects = [
                blob | {"actions": {"upload": {"href": f"{hub.url}/blobs/{blob['oid']}"}}}
                for blob in request["objects"]
            ]
            return self.reply({"transfer": "basic", "objects": objects})
        return self.reply({}, 200 if self.path == "/api/validate-yaml" else 404)
