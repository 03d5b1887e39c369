import pytest

from btc_dask.cli import member
from btc_dask.cli.runtime import Sizing
from tests.servers import free_port


def test_a_worker_gives_up_on_a_leader_that_never_comes(monkeypatch):
    monkeypatch.setattr(member, "_WAIT_FOR_ANY", 0.5)
    with pytest.raises(member.LeaderLost, match="never came") as raised:
        member.work("127.0.0.1", free_port(), Sizing(1, None))
    assert raised.value.exit_code == 75
