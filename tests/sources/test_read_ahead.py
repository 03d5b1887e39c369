import os
import resource

import pytest

from btc_dask.sources.read_ahead import disk_read_ahead

FILES, BLOCKS_EACH = 192, 8


def blocks_read():
    return resource.getrusage(resource.RUSAGE_THREAD).ru_inblock


@pytest.fixture
def cold(tmp_path):
    paths = [tmp_path / str(number) for number in range(FILES)]
    for path in paths:
        with path.open("wb", buffering=0) as file:
            file.write(bytes(512 * BLOCKS_EACH))
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return paths


def test_cold_files_are_fetched_before_their_turn(cold):
    waited = []
    for path, _ in zip(cold, disk_read_ahead(map(str, cold)), strict=True):
        before = blocks_read()
        path.read_bytes()
        waited.append(blocks_read() > before)
    if not any(waited):
        pytest.skip("the temporary folder is not on a disk")
    assert sum(waited[64:]) < 8


def test_a_pipe_or_an_impossible_name_is_passed_over(cold, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    steps = disk_read_ahead(map(str, [*cold[:64], tmp_path / "pipe", tmp_path / "gone", "a\0b"]))
    next(steps)
    cold[0].read_bytes()
    assert len(list(steps)) == 66
