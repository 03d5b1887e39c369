import queue
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT
from PIL import Image

import btc_dask
from btc_dask.errors import ImageError, OptionError, UnavailableImageError
from btc_dask.images import prepare as preparing
from btc_dask.images.prepare import prepare
from btc_dask.images.thumbnails import thumbnail
from btc_dask.recipes.registry import changed, newest
from btc_dask.runtime import allocator, budget, execution
from btc_dask.runtime.budget import Host, Reservation
from tests.conftest import LOOPBACK
from tests.samples import picture, saved

MB = 10**6
LARGE = 5000, 4000
REFUSAL = r"5,000x4,000 pixels need [\d,]+ MB of memory, and \d+ MB of [\d,]+ MB is free; raise --memory"


class Process:
    """One of 1,000 MB, which tells when a reservation has not fitted."""

    def __init__(self):
        self.used, self.freed, self.shortages = 100 * MB, 0, queue.Queue()

    def give_back(self):
        self.freed = 0
        self.shortages.put(None)


@pytest.fixture
def process(monkeypatch):
    made = Process()
    host = Host(lambda: 1000 * MB, lambda: made.used + made.freed, made.give_back)
    monkeypatch.setattr(budget._BUDGET, "host", host)
    yield made
    assert budget._BUDGET._reserved == 0


@pytest.fixture(scope="module")
def large_png():
    return saved(Image.new("RGBA", LARGE, (200, 0, 0, 128)), compress_level=1)


def reserve(*needs, then=lambda: None):
    with Reservation() as reservation:
        for need in needs:
            reservation.make(LARGE, need * MB, (1, 1))
        then()


def test_images_that_fit_together_do_not_wait(process):
    together = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: reserve(400, then=together.wait), range(2)))


def test_images_that_do_not_fit_together_take_turns(process, large_png):
    with ThreadPoolExecutor(1) as pool, Reservation() as first:
        first.make(LARGE, 750 * MB, (1, 1))
        second = pool.submit(prepare, large_png, 128)
        process.shortages.get(timeout=60)
        prepare(saved(picture(1)), 128)  # A small one passes both.
        assert not second.done()
    assert second.result().original_size == LARGE


def test_reservations_that_grow_do_not_wait_for_each_other(process):
    together = threading.Barrier(2, timeout=60)

    def grow(_):
        with Reservation() as reservation:
            reservation.make(LARGE, 300 * MB, (1, 1))
            together.wait()
            reservation.make(LARGE, 700 * MB, (1, 1))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(grow, range(2)))


def test_freed_memory_is_handed_back_before_a_refusal(process):
    process.freed = 700 * MB
    reserve(800)
    with pytest.raises(UnavailableImageError, match="need 801 MB of memory, and 800 MB of 1,000 MB is free"):
        reserve(801)


def test_an_ordinary_photo_is_never_refused(process):
    process.used = 990 * MB
    for kind in ("JPEG", "BMP"):
        assert prepare(saved(Image.new("RGB", (4000, 3000)), kind), 128).original_size == (4000, 3000)


def test_a_failure_leaves_neither_its_reservation_nor_its_pixels(process, large_png, monkeypatch):
    opened, open_image = weakref.WeakValueDictionary(), preparing.open_image
    monkeypatch.setattr(preparing, "open_image", lambda data: opened.setdefault(0, open_image(data)))
    with pytest.raises(ImageError, match="truncated") as failure:
        prepare(large_png[:-2000], 128)
    assert (bool(failure.value), len(opened)) == (True, 0)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("PNG", "RGBA", {"compress_level": 1}),
        ("BMP", "RGB", {}),
        ("TIFF", "RGB", {"compression": "packbits"}),
        ("WEBP", "RGB", {"lossless": True, "method": 0, "quality": 0}),
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("JPEG", "CMYK", {"progressive": True}),
    ],
)
def test_an_image_that_cannot_fit_is_refused(process, kind, mode, options):
    process.used = 850 * MB
    with pytest.raises(UnavailableImageError, match=REFUSAL):
        thumbnail(saved(Image.new(mode, LARGE), kind, **options))


def test_a_jpeg_counts_for_the_scale_and_the_scans_that_are_decoded(process):
    process.used, image = 890 * MB, Image.new("RGB", LARGE)
    prepare(saved(image, "JPEG"), 128)
    prepare(saved(image, "JPEG", progressive=True, subsampling=0), 128, dc_only=True)
    with pytest.raises(UnavailableImageError, match=REFUSAL):
        prepare(saved(image, "JPEG"), 0)


@pytest.mark.parametrize(("name", "free"), [("product", 300), ("edbtc", 120)])
def test_a_recipes_own_memory_counts(process, name, free):
    image, recipe = Image.new("RGB", LARGE), changed(newest(name), {"max_side": 0})
    process.used = (900 - free) * MB
    prepare(image, 0)
    with pytest.raises(UnavailableImageError, match=REFUSAL):
        recipe.training_vectors(image, {}, np.random.default_rng(0))


def test_streams_count(process, large_png, tmp_path):
    stream = tmp_path / "large.npz"
    btc_dask.compress(large_png, stream, recipe="btc")
    process.used = 750 * MB
    for call in (
        lambda: btc_dask.compress(large_png, stream),
        lambda: btc_dask.decompress(stream, tmp_path / "large.png"),
        lambda: thumbnail(stream.read_bytes()),
    ):
        with pytest.raises(UnavailableImageError, match=REFUSAL):
            call()


def test_a_refused_image_is_named_and_tried_again(large_png, tmp_path):
    source, index = tmp_path / "photos", tmp_path / "index"
    source.mkdir()
    (source / "large.png").write_bytes(large_png)
    for number in range(4):
        (source / f"{number}.png").write_bytes(saved(picture(number)))
    with dask.config.set({"btc_dask.memory": "100MB"}):
        (failure,) = btc_dask.build_index(source, index).failures
        with pytest.raises(ImageError, match=f"large.png: {REFUSAL}"):
            btc_dask.open_index(index).search(source / "large.png")
    assert (failure["id"], "raise --memory" in failure["reason"]) == ("large.png", True)
    assert btc_dask.build_index(source, index).items == 5


def test_the_limit_is_the_workers_then_the_configured_one_then_the_machines():
    assert allocator.memory_limit() == MEMORY_LIMIT
    with (
        dask.config.set({"btc_dask.memory": 10**9}),
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=MEMORY_LIMIT - 1, **LOOPBACK) as cluster,
        Client(cluster),
    ):
        assert execution.run([execution.task(allocator.memory_limit)]) == [MEMORY_LIMIT - 1]
        assert allocator.memory_limit() == 10**9
    with dask.config.set({"btc_dask.memory": "plenty"}), pytest.raises(OptionError, match='is "plenty"'):
        allocator.memory_limit()


@pytest.mark.parametrize("name", ["compress", "open_index", "build_index"])
def test_every_way_in_supplies_the_limit(name):
    check = f"from btc_dask import {name}; from btc_dask.runtime import budget; assert budget._BUDGET.host"
    subprocess.run([sys.executable, "-c", check], check=True)


PEAK = """
import sys
from pathlib import Path
from btc_dask.images.prepare import prepare

def peak():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])

import numpy
prepare(numpy.zeros((200, 200), "u1"), 128)
data = Path(sys.argv[1]).read_bytes()
before = peak()
prepare(data, 128, dc_only=True)
print(peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_turned_cut_out_takes_one_decoded_copy(tmp_path):
    exif, path = Image.Exif(), tmp_path / "large.png"
    exif[0x0112] = 6
    Image.new("RGBA", LARGE, (200, 0, 0, 128)).save(path, exif=exif, compress_level=0)
    assert int(subprocess.check_output([sys.executable, "-c", PEAK, path])) < 5 * LARGE[0] * LARGE[1]
