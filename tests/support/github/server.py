"""A stand-in for one repository on GitHub: git's smart HTTP and a part of the REST API."""

import base64
import gzip
import itertools
import json
import os
import re
import secrets
import subprocess
import tempfile
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.github.openapi import load_description

REPOSITORY = "acme/agent"
BOT = "github-actions[bot]"
_FORBIDDEN = "Resource not accessible by integration"
_GIT_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
_SETTINGS = ("user.name=GitHub", "user.email=noreply@example.invalid", "http.receivepack=true")
_SETTINGS += ("receive.hideRefs=refs/pull", "uploadpack.allowFilter=true")
_GIT = ["git", *(word for setting in _SETTINGS for word in ("-c", setting))]


class _Refusal(Exception):
    """Its arguments are the status, the message and, if there are any, the headers."""


def _require(condition, message, status=422):
    if not condition:
        raise _Refusal(status, message)


def _git(folder, *arguments):
    command = [*_GIT, "-C", folder, *arguments]
    done = subprocess.run(command, env=_GIT_ENV, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout.strip()


def _find(things, key, value):
    found = [thing for thing in things if str(thing[key]) == str(value)]
    _require(found, "Not Found", 404)
    return found[0]


def _author(login, association):
    user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
    return {"user": user, "author_association": association}


class GitHubServer(ThreadingHTTPServer):
    def __init__(self, bare_repo):
        description = os.environ.get("GIT_EVOLVE_TEST_OPENAPI")
        if not description and os.environ.get("GIT_EVOLVE_NO_SKIPS"):
            raise RuntimeError("needs GitHub's API description; run it under .ci/github-tools")
        self.description = description and load_description(description)
        super().__init__(("127.0.0.1", 0), _Handler)
        self.bare_repo = Path(bare_repo).resolve()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.api_url, self.clone_url = f"{self.url}/api/v3", f"{self.url}/{REPOSITORY}.git"
        self.token, self.read_token = ("ghs_" + secrets.token_hex(18) for _ in range(2))
        self.repository = {"name": "agent", "full_name": REPOSITORY, "default_branch": "main"}
        self.repository["owner"] = {"login": "acme"}
        self.comments, self.reviews, self.inline = {}, {}, {}
        self.checks, self.statuses, self.requests, self.violations = [], [], [], []
        self.page_size, self.validated = 100, 0
        self.permissions, self.has_expired, self.git_outages = {}, False, 0
        self._pulls, self._failures = [], []
        self._ids, self._lock = itertools.count(1001), threading.RLock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    @property
    def pulls(self):
        self.follow_branches()
        return self._pulls

    def follow_branches(self):
        """An open pull request follows its branch, and is closed when the branch is deleted."""
        with self._lock:
            waiting = [pull for pull in self._pulls if pull["state"] == "open"]
            tips = self._tips() if waiting else {}
            for pull in waiting:
                head, base = pull["head"], pull["base"]
                base["sha"] = tips.get(base["ref"], base["sha"])
                if head["ref"] not in tips:
                    pull.update(state="closed", closed_at=self._now())
                elif head["sha"] != tips[head["ref"]]:
                    head["sha"] = tips[head["ref"]]
                    ref = f"refs/pull/{pull['number']}/head"
                    _git(self.bare_repo, "update-ref", ref, head["sha"])

    def open_pull(self, branch, base="main"):
        return self._open({"head": branch, "base": base, "title": branch}, "maintainer", "MEMBER")

    def comment(self, number, body, login="maintainer", association="MEMBER"):
        comment = self._new(body=body, **_author(login, association))
        comment["html_url"] = f"{self._pull(number)['html_url']}#issuecomment-{comment['id']}"
        self.comments[number].append(comment)
        return comment

    def review(self, number, state, body, login="maintainer", association="MEMBER", inline=()):
        shared = {"commit_id": self._pull(number)["head"]["sha"], **_author(login, association)}
        review = {"id": next(self._ids), "state": state, "body": body, "submitted_at": self._now()}
        self.reviews[number].append(review | shared)
        self.inline[number] += [
            self._new(path=path, body=text, pull_request_review_id=review["id"], **shared)
            for path, text in inline
        ]
        return self.reviews[number][-1]

    def close_pull(self, number):
        self._pull(number).update(state="closed", closed_at=self._now())

    def merge(self, number, method):
        with self._lock, tempfile.TemporaryDirectory() as clone:
            pull = self._pull(number)
            assert pull["state"] == "open"
            head, base = pull["head"]["sha"], pull["base"]["ref"]
            subject = f"Merge pull request #{number} from acme/{pull['head']['ref']}"
            squashed = f"{pull['title']} (#{number})"
            steps = {
                "merge": [("merge", "--no-ff", "-m", subject, head)],
                "squash": [("merge", "--squash", head), ("commit", "-m", squashed)],
                "rebase": [("rebase", "--force-rebase", base, head)],
            }[method]
            _git(clone, "clone", "--shared", "--branch", base, self.bare_repo, ".")
            for step in [*steps, ("push", "origin", f"HEAD:refs/heads/{base}")]:
                _git(clone, *step)
            sha, now = _git(clone, "rev-parse", "HEAD"), self._now()
            pull.update(state="closed", closed_at=now, merged_at=now, merge_commit_sha=sha)
            return sha

    def fail(self, method, path_regex, status, message, times=1, **headers):
        self._failures += [(method, path_regex, (status, message, headers))] * times

    def _now(self):
        return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"

    def _new(self, **fields):
        now = self._now()
        return {"id": next(self._ids), "created_at": now, "updated_at": now, **fields}

    def _tips(self):
        form = "--format=%(refname:lstrip=2) %(objectname)"
        lines = _git(self.bare_repo, "for-each-ref", form, "refs/heads").splitlines()
        return dict(line.split() for line in lines)

    def _pull(self, number):
        return _find(self.pulls, "number", number)

    def _open(self, body, login, association):
        head, base, tips = body["head"].removeprefix("acme:"), body["base"], self._tips()
        _require(head in tips and base in tips, "The head or the base is invalid")
        taken = any(p["state"] == "open" and p["head"]["ref"] == head for p in self.pulls)
        _require(not taken, f"A pull request already exists for acme:{head}.")
        ahead = _git(self.bare_repo, "rev-list", "-1", f"{tips[base]}..{tips[head]}")
        _require(ahead, f"No commits between {base} and {head}")
        number = len(self._pulls) + 1
        pull = self._new(number=number, state="open", title=body["title"], body=body.get("body"))
        pull |= {"html_url": f"{self.url}/{REPOSITORY}/pull/{number}", "closed_at": None}
        pull |= {"draft": body.get("draft", False), "merged_at": None, "merge_commit_sha": None}
        pull |= _author(login, association)
        for side, ref in (("head", head), ("base", base)):
            pull[side] = {"ref": ref, "label": f"acme:{ref}", "sha": None, "repo": self.repository}
        self.comments[number], self.reviews[number], self.inline[number] = [], [], []
        self._pulls.append(pull)
        return self._pull(number)

    def _commit(self, sha):
        command = [*_GIT, "-C", self.bare_repo, "cat-file", "-t", sha]
        kind = subprocess.run(command, env=_GIT_ENV, capture_output=True).stdout
        _require(kind == b"commit\n", f"No commit found for SHA: {sha}")
        return sha

    def _write_check(self, check, body):
        output = body.get("output", {})
        _require(len(output.get("annotations", [])) <= 50, "No more than 50 annotations")
        _require(len(output.get("summary", "")) <= 65535, "Only 65535 characters are allowed")
        annotations = check["output"]["annotations"] + output.get("annotations", [])
        check |= body | {"output": check["output"] | output | {"annotations": annotations}}
        if check["conclusion"]:
            check["status"] = "completed"
        shown = {key: check["output"].get(key) for key in ("title", "summary", "text")}
        reply = {key: value for key, value in check.items() if key != "actions"}
        return reply | {"output": shown | {"annotations_count": len(annotations)}}

    def _route(self, method, path, query, body):
        _require(path != "/user", _FORBIDDEN, 403)
        _require(f"{path}/".startswith(f"/repos/{REPOSITORY}/"), "Not Found", 404)
        _require(len(body.get("body") or "") <= 65536, "Body is too long")
        match method, *path.split("/")[4:]:
            case ("GET",):
                return self.repository
            case "GET", "pulls":
                return [
                    pull
                    for pull in reversed(self.pulls)
                    if query.get("state", "open") in ("all", pull["state"])
                    and (":" not in query.get("head", "") or query["head"] == pull["head"]["label"])
                    and query.get("base") in (None, pull["base"]["ref"])
                ][:: -1 if query.get("direction") == "asc" else 1]
            case "POST", "pulls":
                return self._open(body, BOT, "NONE")
            case "GET" | "PATCH", "pulls", number:
                pull = self._pull(number)
                if body.get("state", pull["state"]) != pull["state"]:
                    _require(not pull["merged_at"], "The pull request has been merged")
                    pull["closed_at"] = self._now() if body["state"] == "closed" else None
                pull |= {key: body[key] for key in ("title", "body", "state") if key in body}
                return self._pull(number) | {"merged": bool(pull["merged_at"])}
            case "GET", "pulls", number, "reviews":
                return self.reviews[self._pull(number)["number"]]
            case "GET", "pulls", number, "comments":
                return self.inline[self._pull(number)["number"]]
            case "GET", "issues", number, "comments":
                return self.comments[self._pull(number)["number"]]
            case "POST", "issues", number, "comments":
                return self.comment(self._pull(number)["number"], body["body"], BOT, "NONE")
            case "PATCH", "issues", "comments", identity:
                comment = _find(itertools.chain(*self.comments.values()), "id", identity)
                comment.update(body=body["body"], updated_at=self._now())
                return comment
            case "GET", "collaborators", login, "permission":
                level = self.permissions.get(login, "read")  # which a public repository gives all
                return {"permission": level, "role_name": level, "user": None}
            case "POST", "check-runs":
                check = {"id": next(self._ids), "status": "queued", "conclusion": None}
                check |= {"name": body["name"], "head_sha": self._commit(body["head_sha"])}
                check["html_url"] = f"{self.url}/{REPOSITORY}/runs/{check['id']}"
                check["output"] = {"title": None, "summary": None, "annotations": []}
                reply = self._write_check(check, body)
                self.checks.append(check)
                return reply
            case "PATCH", "check-runs", identity:
                return self._write_check(_find(self.checks, "id", identity), body)
            case "POST", "statuses", sha:
                _require(len(body.get("description") or "") <= 140, "Description is too long")
                status = self._new(context="default") | body
                self.statuses.append(status | {"sha": self._commit(sha)})
                return status
        raise _Refusal(404, "Not Found")

    def _answer(self, method, path, query, body, token):
        for failure in self._failures:
            if failure[0] == method and re.search(failure[1], path):
                self._failures.remove(failure)
                raise _Refusal(*failure[2])
        _require(
            token in (self.token, self.read_token) and not self.has_expired, "Bad credentials", 401
        )
        _require(method == "GET" or token == self.token, _FORBIDDEN, 403)
        _require(isinstance(body, dict), "Problems parsing JSON", 400)
        try:
            size = min(int(query.get("per_page", 30)), self.page_size)
            page = int(query.get("page", 1))
            reply, headers = self._route(method, path, query, body), {}
        except (KeyError, TypeError, ValueError) as error:
            raise _Refusal(422, f"Invalid request: {error!r}") from error
        if isinstance(reply, list):
            if len(reply) > page * size:
                following = urlencode(query | {"page": page + 1})
                headers["Link"] = f'<{self.api_url}{path}?{following}>; rel="next"'
            reply = reply[(page - 1) * size : page * size]
        return 201 if method == "POST" else 200, reply, headers

    def rest(self, method, path, query, body, token):
        with self._lock:
            self.requests.append((method, path))
            try:
                status, reply, headers = self._answer(method, path, query, body, token)
            except _Refusal as refusal:
                status, message, headers = (*refusal.args, {})[:3]
                reply = {"message": message, "status": str(status)}
                if status == 422 and len(refusal.args) == 2:
                    reply |= {"message": "Validation Failed"}
                    reply["errors"] = [{"code": "custom", "message": message}]
            if self.description:
                reply, problems = self.description.check(method, path, query, body, status, reply)
                self.violations += [f"{method} {path}: {problem}" for problem in problems]
                self.validated += 1
            return status, json.dumps(reply).encode(), headers


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        address, content = urlsplit(self.path), self._content()
        scheme, _, secret = self.headers.get("authorization", "").partition(" ")
        if address.path.startswith(f"/{REPOSITORY}.git/"):
            self._serve_git(address, content, secret if scheme.lower() == "basic" else None)
        elif address.path.startswith("/api/v3/"):
            try:
                body = json.loads(content or "{}")
            except ValueError:
                body = None
            path, query = address.path.removeprefix("/api/v3"), dict(parse_qsl(address.query))
            token = secret if scheme.lower() in ("bearer", "token") else None
            status, reply, headers = self.server.rest(self.command, path, query, body, token)
            self._send(status, reply, {"Content-Type": "application/json"} | headers)
        else:
            self._send(404, b"Not Found", {})

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def _serve_git(self, address, content, secret):
        server = self.server
        write, read = (
            base64.b64encode(f"x-access-token:{token}".encode()).decode()
            for token in (server.token, server.read_token)
        )
        if len(self.headers.get_all("authorization", [])) > 1:
            return self._send(400, b'Duplicate header: "Authorization"', {})
        if server.git_outages:
            server.git_outages -= 1
            return self._send(503, b"Service Unavailable", {})
        if secret not in (write, read) or server.has_expired:
            return self._send(401, b"Bad credentials", {"WWW-Authenticate": 'Basic realm="GitHub"'})
        if secret == read and "git-receive-pack" in self.path:
            return self._send(403, b"Write access to repository not granted.", {})
        env = _GIT_ENV | {
            "GIT_PROJECT_ROOT": str(server.bare_repo),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("git-protocol", ""),
            "PATH_INFO": address.path.removeprefix(f"/{REPOSITORY}.git"),
            "QUERY_STRING": address.query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("content-type", ""),
        }
        done = subprocess.run([*_GIT, "http-backend"], input=content, env=env, capture_output=True)
        if address.path.endswith("git-receive-pack"):
            server.follow_branches()
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self._send(int(headers.pop("Status", "200")[:3]), body, headers)

    def _content(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers.get("transfer-encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                content += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        zipped = self.headers.get("content-encoding") == "gzip"
        return gzip.decompress(content) if zipped else content

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "text/plain", **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
