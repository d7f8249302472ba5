#!/usr/bin/env python3
"""A provider for Reeve's `exec` backend that makes Hetzner Cloud servers. It needs only Python 3.9 or later."""

from __future__ import annotations

import json
import random
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

Json = dict[str, Any]

ENDPOINT = "https://api.hetzner.cloud/v1"
REFUSED, NO_CAPACITY, UNKNOWN = 65, 69, 1
# A project has one request a second, which all its users share.
POLL_INTERVAL_MS = 10_000
REQUEST_TIMEOUT = 20
THROTTLED_TRIES = 4
LISTING_TRIES = 3
PAGE_SIZE = 50

# These go to Hetzner as they are.
PASSED_ON = ("image", "user_data", "ssh_keys", "networks", "placement_group", "public_net")
SETTINGS = (*PASSED_ON, "type", "locations", "firewalls", "labels")
SOLD_OUT = ("resource_unavailable", "placement_error", "maintenance", "resource_limit_exceeded")
# Any other state, such as `migrating`, is that of a server that runs.
STATES = {"initializing": "starting", "starting": "starting", "rebuilding": "starting"}
STATES |= dict.fromkeys(("stopping", "off", "deleting"), "stopped")


class Failure(Exception):
    def __init__(self, exit_code: int, message: str, code: str = "") -> None:
        super().__init__(message)
        self.exit_code = exit_code
        self.code = code


class NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the token with it."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Api:
    def __init__(self, connection: Json) -> None:
        self.endpoint = str(connection.get("endpoint", ENDPOINT)).rstrip("/")
        self.token = str(connection.get("token", "")).strip()
        url = urllib.parse.urlsplit(self.endpoint)
        is_local = url.hostname in ("127.0.0.1", "::1", "localhost")
        if not self.token:
            raise Failure(REFUSED, "connection.token is missing")
        if url.scheme != "https" and not is_local:
            raise Failure(REFUSED, "connection.endpoint must be https://, or the token would travel in the clear")

    def call(self, method: str, path: str, body: Json | None = None) -> Json:
        """A throttled request has had no effect, so it is the only kind that is repeated here."""
        for tries in range(1, THROTTLED_TRIES):
            try:
                return self.call_once(method, path, body)
            except Failure as failure:
                if failure.code != "rate_limit_exceeded":
                    raise
            time.sleep(tries * random.uniform(1, 2))
        return self.call_once(method, path, body)

    def call_once(self, method: str, path: str, body: Json | None) -> Json:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.endpoint + path, data, headers, method=method)
        with_path = f"{method} {path.partition('?')[0]}"
        try:
            with urllib.request.build_opener(NoRedirects).open(request, timeout=REQUEST_TIMEOUT) as reply:
                return dict(json.loads(reply.read() or "{}"))
        except urllib.error.HTTPError as reply:
            try:
                error = json.load(reply)["error"]
            except (ValueError, KeyError, TypeError):
                raise Failure(UNKNOWN, f"{with_path}: HTTP {reply.code}") from None
            code = error.get("code", "")
            is_final = reply.code in (400, 401, 403, 404, 422) or code == "protected"
            exit_code = NO_CAPACITY if code in SOLD_OUT else REFUSED if is_final else UNKNOWN
            raise Failure(exit_code, f"{with_path}: {code}: {error.get('message')}", code) from None

    def servers(self, **query: str) -> list[Json]:
        """A server that goes between two pages moves another across the gap. The count shows that."""
        for _ in range(LISTING_TRIES):
            found: dict[int, Json] = {}
            totals = set()
            page: int | None = 1
            while page is not None:
                paging = {"sort": "id:asc", "per_page": PAGE_SIZE, "page": page}
                reply = self.call("GET", f"/servers?{urllib.parse.urlencode({**query, **paging})}")
                found |= {server["id"]: server for server in reply["servers"]}
                totals.add(reply["meta"]["pagination"].get("total_entries"))
                page = reply["meta"]["pagination"]["next_page"]
            if len(totals) == 1:
                return list(found.values())
        raise Failure(UNKNOWN, "the servers keep changing while they are listed")


def to_label(value: str) -> str:
    """A label's value must end in a letter or digit. Reeve's names need not, but they have no dot."""
    return value if value[-1:].isalnum() else f"{value}.x"


def from_label(value: str) -> str:
    return value.removesuffix(".x")


def host_name(machine: str) -> str:
    return machine.lower().replace("_", "-")


def labels_of(server: Json) -> dict[str, str]:
    return {key: from_label(value) if key.startswith("reeve.") else value for key, value in server["labels"].items()}


def create(api: Api, request: Json) -> Json:
    settings, labels, name = request["settings"], request["labels"], host_name(request["machine"])
    for key in sorted(settings.keys() - SETTINGS):
        raise Failure(REFUSED, f"settings.{key} is not one of {', '.join(SETTINGS)}")
    for key in sorted({"type", "image"} - settings.keys()):
        raise Failure(REFUSED, f"settings.{key} is missing")

    # Hetzner has no idempotency key, but a name is unique in its project.
    def existing() -> Json | None:
        for server in api.servers(name=name):
            if not labels.items() <= labels_of(server).items():
                raise Failure(REFUSED, f"another server has the name {name}")
            return {"id": str(server["id"])}
        return None

    try:
        if found := existing():
            return found
    except Failure as failure:
        # Not being able to look is no proof that an earlier call made nothing.
        raise Failure(UNKNOWN if failure.exit_code == NO_CAPACITY else failure.exit_code, str(failure)) from None
    body = {key: settings[key] for key in PASSED_ON if key in settings}
    body["name"], body["server_type"] = name, settings["type"]
    body["labels"] = settings.get("labels", {}) | {key: to_label(value) for key, value in labels.items()}
    body["firewalls"] = [{"firewall": firewall} for firewall in settings.get("firewalls", [])]
    sold_out = []
    for location in settings.get("locations") or [None]:
        try:
            # The reply has the root password, so only the id is taken from it.
            reply = api.call("POST", "/servers", body | ({"location": location} if location else {}))
            return {"id": str(reply["server"]["id"])}
        except Failure as failure:
            if failure.code == "uniqueness_error" and (found := existing()):
                return found
            if failure.exit_code != NO_CAPACITY:
                raise
            sold_out.append(f"{location or 'anywhere'}: {failure}")
    raise Failure(NO_CAPACITY, "; ".join(sold_out))


def describe(server: Json) -> Json:
    labels = labels_of(server)
    machine = labels.get("reeve.machine", "")
    addresses = [network["ip"] for network in server.get("private_net") or []]
    addresses.append(((server.get("public_net") or {}).get("ipv4") or {}).get("ip"))
    state = STATES.get(server["status"], "running")
    return {
        "id": str(server["id"]),
        "labels": labels,
        "state": state,
        "ip": addresses[0],
        "launched_at": server.get("created"),
        # A copy can have the labels, but not the name.
        "created_for": machine if server["name"] == host_name(machine) else "",
    }


def list_machines(api: Api, request: Json) -> Json:
    selector = ",".join(f"{key}={to_label(value)}" for key, value in request["labels"].items())
    servers = api.servers(label_selector=selector) if selector else api.servers()
    return {"machines": [describe(server) for server in servers], "poll_interval": POLL_INTERVAL_MS}


def delete(api: Api, request: Json) -> Json:
    try:
        api.call("DELETE", f"/servers/{urllib.parse.quote(request['id'], safe='')}")
    except Failure as failure:
        if failure.code != "not_found":
            raise
    return {}


def main() -> int:
    calls = {"create": create, "list": list_machines, "delete": delete}
    if sys.argv[-1] not in calls:
        print(f"usage: {sys.argv[0]} create|list|delete <REQUEST", file=sys.stderr)
        return REFUSED
    request = json.load(sys.stdin.buffer)
    try:
        print(json.dumps(calls[sys.argv[-1]](Api(request["connection"]), request)))
    except Failure as failure:
        print(failure, file=sys.stderr)
        return failure.exit_code
    except (OSError, ValueError, KeyError) as error:
        print(f"no clear answer from Hetzner: {error!r}", file=sys.stderr)
        return UNKNOWN
    return 0


if __name__ == "__main__":
    sys.exit(main())
