"""The steps of docs/start/from-etcd.md, as they stand there."""

import re
import textwrap

from etcd_client import Client, endpoint
from programs import PATIENCE, ROOT, run


def test_the_steps_move_every_key_but_those_of_leases(make_cluster, real_etcd, tmp_path):
    address, spare = (endpoint(make_cluster(1, ring_size="2MiB").members[0]) for _ in range(2))
    pairs = [(b"\0", b""), (b"/a b", b"line\nline"), (b"\xff\xff", bytes(range(256)))]
    with Client(real_etcd) as old:
        for key, value in pairs:
            old.call("Put", key=key, value=value)
        for name in (b"one", b"two"):
            old.call("Lock", name=name, lease=old.call("LeaseGrant", TTL=600).ID)
    page = (ROOT / "docs/start/from-etcd.md").read_text()
    steps = textwrap.dedent("".join(re.findall(r"```sh\n(.*?) *```", page, re.DOTALL)))
    steps = steps.replace("192.0.2.1:2379", real_etcd).replace("192.0.2.1:7471", address)
    assert "192.0.2" not in steps
    hurried = steps.replace(real_etcd, f"{real_etcd} --command-timeout 1ns").replace(address, spare)
    assert "copied" not in run("bash", "-c", hurried, cwd=tmp_path, status=None).stdout
    assert "All keys are copied" in run("bash", "-ec", steps, cwd=tmp_path, timeout=PATIENCE).stdout
    with Client(address) as new:
        found = new.call("Range", key=b"\0", range_end=b"\0").kvs
    assert [(pair.key, pair.value) for pair in found] == pairs
