"""Three hosts with RDMA devices to test on: QEMU guests with Soft-RoCE, or real machines."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager

from .guests import boot_guests
from .host import Host
from .machines import reach_machines


def open_hosts() -> AbstractContextManager[Sequence[Host]]:
    """The machines that $BATON_RDMA_HOSTS names, or else new guests."""
    addresses = os.environ.get("BATON_RDMA_HOSTS", "").replace(",", " ").split()
    if not addresses:
        return boot_guests()
    if len(set(addresses)) != 3 or len(addresses) != 3:
        raise ValueError("BATON_RDMA_HOSTS must name three different addresses")
    return reach_machines(addresses)
