"""kube-apiserver and kubectl, through gRPC."""

import contextlib
import http.client
import json
import os
import secrets
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest

from ports import PortBlock

MAPS = "/api/v1/namespaces/check/configmaps"
FIRST_OBJECTS = 120
PAGE = 25
CHANGES_PER_DEATH = 150
MOST_OBJECTS = 20_000


class ApiServer:
    def __init__(self, guests, port):
        self.guests, self.port = guests, port
        self.programs = Path(os.environ["KUBERNETES_BIN"])
        self.token = secrets.token_hex()
        self.certificate = guests.folder / "certificates" / "apiserver.crt"

    def start(self, *flags):
        guests = self.guests
        guests.run("openssl", "genrsa", "-out", "accounts.key", 2048)
        (guests.folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        guests.start(
            "apiserver", self.programs / "kube-apiserver",
            f"--etcd-servers={','.join(guests.trio.endpoints('http://'))}",
            "--etcd-compaction-interval=10s", "--bind-address=127.0.0.1",
            f"--secure-port={self.port}", "--cert-dir=certificates", "--token-auth-file=tokens.csv",
            # It only publishes this address, and refuses one on loopback.
            "--advertise-address=192.0.2.1", "--service-cluster-ip-range=10.74.71.0/24",
            "--authorization-mode=RBAC", "--service-account-issuer=check",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key", *flags)
        self.await_ready()

    def await_ready(self):
        def ready():
            with contextlib.suppress(OSError):
                return self.call("GET", "/readyz")[0] == 200

        self.guests.wait(ready, "kube-apiserver to be ready")

    def command(self, *arguments):
        return [self.programs / "kubectl", f"--server=https://127.0.0.1:{self.port}",
                f"--certificate-authority={self.certificate}", f"--token={self.token}",
                "--namespace=check", *arguments]

    def kubectl(self, *arguments, **options):
        return self.guests.run(*self.command(*arguments), **options).stdout

    def call(self, method, path, body=None):
        """What kubectl would hide: single pages, and each answer's status."""
        trust = ssl.create_default_context(cafile=self.certificate)
        server = http.client.HTTPSConnection("127.0.0.1", self.port, context=trust, timeout=70)
        with contextlib.closing(server):
            server.request(method, path, body and json.dumps(body), {
                "Authorization": f"Bearer {self.token}", "Content-Type": "application/json"})
            answer = server.getresponse()
            return answer.status, answer.read()

    def get(self, path):
        status, body = self.call("GET", path)
        assert status == 200, body
        return json.loads(body)

    def change(self, method, path, body, if_repeated):
        """A call that was with a killed member may have been applied, or not."""
        status, answer = self.call(method, path, body)
        for _ in range(10):
            if status < 500:
                break
            print(f"  repeating a {method}: {json.loads(answer)['message']}")
            status, answer = self.call(method, path, body)
            if status == if_repeated:
                return
        assert status in (200, 201), answer


@pytest.fixture(params=["true", "false"], ids=["with its cache", "without its cache"])
def api(request, guests):
    """Without the cache, every page and every watch goes to the store."""
    with contextlib.closing(PortBlock()) as ports:
        server = ApiServer(guests, ports.member_port(0))
        server.start(f"--watch-cache={request.param}")
        server.kubectl("create", "namespace", "check")
        yield server


def config_map(name, text="new"):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name},
            "data": {"text": text}}


def versions(items):
    return [(item["metadata"]["name"], item["metadata"]["resourceVersion"]) for item in items]


def change_until(api, stop, changes):
    """Creates objects, and replaces and deletes some. Notes the event that each change is due."""
    for number in range(MOST_OBJECTS):
        if stop.is_set():
            return
        name = f"later-{number:05}"
        api.change("POST", MAPS, config_map(name), if_repeated=409)
        changes.append(("ADDED", name))
        if number % 2 == 0:
            api.change("PUT", f"{MAPS}/{name}", config_map(name, "replaced"), if_repeated=200)
            changes.append(("MODIFIED", name))
        if number % 3 == 0:
            api.change("DELETE", f"{MAPS}/{name}", None, if_repeated=404)
            changes.append(("DELETED", name))


def change_through_deaths(api, guests):
    changes, stop = [], Event()
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(change_until, api, stop, changes)

        def progress():
            goal = len(changes) + CHANGES_PER_DEATH
            guests.wait(lambda: writer.done() or len(changes) >= goal, "changes to go on")
            assert not writer.done(), writer.result()

        try:
            progress()
            guests.kill_members_in_turn(progress)
        finally:
            stop.set()
    writer.result()
    return changes


def rest_of_pages(api, page):
    pages = [page]
    while token := pages[-1]["metadata"].get("continue"):
        pages.append(api.get(f"{MAPS}?limit={PAGE}&continue={token}"))
    return pages


def check_pages(api, names):
    """Gives the list. Later pages must not show what changed after the first."""
    first = api.get(f"{MAPS}?limit={PAGE}")
    api.kubectl("create", "configmap", "passing")
    pages = rest_of_pages(api, first)
    api.kubectl("delete", "configmap", "passing")
    items = [item for page in pages for item in page["items"]]
    assert [name for name, _ in versions(items)] == names
    assert len(pages) == -(-len(names) // PAGE)
    listed = json.loads(api.kubectl("get", "configmaps", f"--chunk-size={PAGE}", "--output=json"))
    assert versions(listed["items"]) == versions(items)
    print(f"Listed {len(items)} objects in {len(pages)} pages")
    return items


def watched(guests, count):
    def lines():
        whole = guests.log("watch").split("\n")[:-1]
        return len(whole) >= count and whole

    return [json.loads(line) for line in guests.wait(lines, f"{count} events")]


def check_compaction(api, guests, revision):
    def refused():
        return "has been compacted" in guests.etcdctl(
            "get", "any", f"--rev={revision}", status=None).stderr

    guests.wait(refused, f"the store to refuse revision {revision}")
    old = f"{MAPS}?resourceVersion={revision}&resourceVersionMatch=Exact"
    guests.wait(lambda: api.call("GET", old)[0] == 410, "kube-apiserver to refuse it too")
    print(f"Revision {revision} is compacted: the store refuses it, and the API server answers 410")


def test_it_creates_lists_watches_and_compacts(api, guests):
    names = [f"first-{number:05}" for number in range(FIRST_OBJECTS)]
    api.kubectl("create", "--filename=-", input="".join(json.dumps(config_map(n)) for n in names))
    state = dict(versions(check_pages(api, names)))

    start = api.get(MAPS)["metadata"]["resourceVersion"]
    guests.start("watch", *api.command("get", "--raw", f"{MAPS}?watch=1&resourceVersion={start}"))
    changes = change_through_deaths(api, guests)
    events = watched(guests, len(changes))
    assert [(event["type"], event["object"]["metadata"]["name"]) for event in events] == changes
    guests.kill("watch")
    print(f"One watch gave all {len(changes)} changes, once and in order")

    for event in events:
        state.update(versions([event["object"]]))
        if event["type"] == "DELETED":
            del state[event["object"]["metadata"]["name"]]
    # A revision from after the last death, so that an earlier compaction does not count.
    revision = api.get(MAPS)["metadata"]["resourceVersion"]
    guests.etcdctl("get", "any", f"--rev={revision}")
    assert dict(versions(check_pages(api, sorted(state)))) == state
    check_compaction(api, guests, revision)
    assert dict(versions(api.get(MAPS)["items"])) == state
    api.await_ready()
