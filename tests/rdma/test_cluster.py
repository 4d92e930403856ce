"""The tests that every fabric must pass, on verbs. conftest.py says which cases run by default."""

from test_partitions import *  # noqa: F401, F403
from test_polling import test_each_way_of_polling_replicates_and_only_busy_spins  # noqa: F401
from test_replication import *  # noqa: F401, F403
