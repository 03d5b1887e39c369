import pytest

from btc_dask.cli.runtime import Sizing

GIB = 2**30


@pytest.mark.parametrize(
    ("cpus", "memory", "expected"), [(2, 5, (2, 2 * GIB)), (16, 4, (3, GIB)), (4, 1, (1, 10**9))]
)
def test_workers_are_as_many_as_the_memory_has_room_for(cpus, memory, expected):
    assert Sizing(cpus, memory * GIB).shared(reserved=GIB) == expected
