"""A member that closes a connection of its own accord says so first, and no call fails for it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import http2
from etcd_client import Client, endpoint
from users import STRANGER, acting_as, needs_root


def test_no_put_fails_in_a_rolling_restart(make_cluster):
    cluster = make_cluster(ring_size="2MiB")
    everyone = "ipv4:" + ",".join(map(endpoint, cluster.listed()))
    options = {"grpc.lb_policy_name": "round_robin", "grpc.enable_retries": 1}
    stop = threading.Event()

    def put_all(key):
        count = 0
        while not stop.is_set() and count < 100000:
            client.call("Put", key=key)
            count += 1
        return count

    with Client(everyone, options=options) as client, ThreadPoolExecutor(4) as pool:
        writers = {key: pool.submit(put_all, key) for key in (b"a", b"b", b"c", b"d")}
        try:
            for member in cluster.listed():
                member.stop()
                member.start()
                cluster.wait_settled()
        finally:
            stop.set()
        for key, writer in writers.items():
            count = writer.result()
            assert client.call("Range", key=key).kvs[0].version == count


@needs_root
@pytest.mark.whole_matrix
def test_a_stranger_is_told_that_its_time_is_up(make_cluster):
    member = make_cluster(1, ring_size="2MiB").members[0]
    with acting_as(STRANGER):
        connection = http2.connect(member)
    with connection:
        assert list(http2.frames(connection))[-1] == (http2.GOAWAY, 0, 0, bytes(8))
