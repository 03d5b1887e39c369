import io

import numpy as np
import pytest
from PIL import Image

import btc_dask
from btc_dask import ImageError, OptionError
from tests.samples import picture, saved, shop, zip_of


@pytest.mark.parametrize("recipe", ["edbtc", "odbtc", "bacobtc", "btc"])
def test_the_reported_psnr_is_that_of_the_decompressed_file(tmp_path, recipe):
    rgb = picture(1, 403, 51)
    result = btc_dask.compress(rgb, tmp_path / "a.npz", recipe=recipe, block_size=8)
    back = btc_dask.decompress(tmp_path / "a.npz", tmp_path / "a.png")
    error = np.mean((np.asarray(Image.open(tmp_path / "a.png"), float) - rgb) ** 2)
    assert result.psnr == pytest.approx(10 * np.log10(255**2 / error))
    assert (back.width, back.height, back.encoder) == (51, 403, recipe)
    assert result.bytes == (tmp_path / "a.npz").stat().st_size


@pytest.mark.parametrize(("size", "colour", "grey"), [(4, 4, 2), (8, 1.75, 1.25), (32, 1.046875, 1.015625)])
def test_bits_per_pixel(tmp_path, size, colour, grey):
    rgb = picture(1, 64, 64)
    assert btc_dask.compress(rgb, tmp_path / "a.npz", block_size=size).bits_per_pixel == colour
    assert btc_dask.compress(rgb[..., 0], tmp_path / "a.npz", block_size=size).bits_per_pixel == grey
    btc_dask.decompress(tmp_path / "a.npz", tmp_path / "a.png")
    assert Image.open(tmp_path / "a.png").mode == "L"


def test_streams_index_and_search_as_their_photos_do(disk, tmp_path):
    files = shop(9) | {"large.png": saved(picture(5, 500, 410))}
    disk.put(files).build(recipe="odbtc")
    for name in files:
        btc_dask.compress(f"{disk.source}/{name}", tmp_path / f"streams/{name}.npz", like=disk.index)
    btc_dask.build_index(tmp_path / "streams", tmp_path / "second", codebooks=disk.index)
    assert (btc_dask.open_index(tmp_path / "second").features == disk.open().features).all().compute()
    hit = disk.open().search(tmp_path / "streams/large.png.npz", top=1).iloc[0]
    assert (hit["id"], hit["distance"]) == ("large.png", 0)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"recipe": "btc", "max_side": 384}, r"--recipe btc \(not edbtc\)"),
        ({"block_size": 8, "max_side": 384}, r"--block-size 8 \(not 4\)"),
        ({"kernel": "jarvis", "max_side": 384}, r"--kernel jarvis \(not floyd-steinberg\)"),
        ({}, r"--max-side 0 \(not 384\)"),
        ({"max_side": 100}, r"--max-side 100 \(not 384\)"),
    ],
)
def test_a_stream_with_other_settings_is_refused_by_name(shop_index, tmp_path, options, named):
    btc_dask.compress(picture(1, 400, 40), tmp_path / "a.npz", **options)
    with pytest.raises(ImageError, match=named):
        shop_index.open().search(tmp_path / "a.npz")


def test_other_npz_files_are_no_streams(tmp_path):
    btc_dask.compress(picture(1), tmp_path / "a.npz")
    whole, arrays = (tmp_path / "a.npz").read_bytes(), dict(np.load(tmp_path / "a.npz"))
    others = [whole[:-30], zip_of({"a.txt": b"a"})]
    for change in ({"low": arrays["low"][1:], "high": arrays["high"][1:]}, {"header": np.array({"a": 1})}):
        np.savez(file := io.BytesIO(), **arrays | change)
        others.append(file.getvalue())
    for content in others:
        (tmp_path / "b.npz").write_bytes(content)
        with pytest.raises(ImageError, match="not a whole stream"):
            btc_dask.decompress(tmp_path / "b.npz", tmp_path / "b.png")


def test_a_photo_is_never_overwritten_with_a_stream(tmp_path):
    with pytest.raises(OptionError, match=r"must end in \.npz"):
        btc_dask.compress(picture(1), tmp_path / "photo.jpg")
