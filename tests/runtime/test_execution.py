import pytest
from dask.utils import key_split

from btc_dask import BtcDaskError
from btc_dask.runtime import execution


@pytest.mark.parametrize(("name", "message"), [("only-here", "does not have"), ("toolz", r"has toolz 1\.")])
def test_workers_need_the_clients_version(client, tmp_path, monkeypatch, name, message):
    """A package that only this process sees stands in for ours."""
    (folder := tmp_path / f"{name.replace('-', '_')}-99.dist-info").mkdir()
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: 99\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(execution, "_PACKAGE", name)
    with pytest.raises(BtcDaskError, match=f"worker .* {message}.* need version 99"):
        execution.run([execution.constant(1)])


def test_each_task_is_its_own_and_named_for_its_step():
    def _read_block(number):
        return number

    first, second = (execution.task(_read_block, number=number) for number in (1, 2))
    assert key_split(first.key) == "read-block"
    assert execution.run([first, second]) == [1, 2]
