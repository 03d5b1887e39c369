"""Framing, against the same steps in floats and whole arrays, and against pictures whose answer is known."""

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy.ndimage import maximum_filter

from btc_dask.codec.stream import to_packed, to_rgb
from btc_dask.recipes.product.borders import borders_of, cropped
from btc_dask.recipes.product.framing import SIDE, frame
from examples.drawings import KINDS, cut_out
from tests.samples import picture


def without_borders(pixels):
    return cropped(pixels, borders_of(pixels))


def quantile(values, share, axis=None):
    return np.quantile(values, share, axis, method="inverted_cdf")


def object_in(rgb):
    """The mask from 0 to 1, and the isolation."""
    height, half = len(rgb), (len(rgb) + 1) // 2
    upper, lower = (quantile(rows[:, [0, -1]].reshape(-1, 3), 0.5, 0) for rows in (rgb[:half], rgb[-half:]))
    fading = upper + np.outer((2 * np.arange(height) + 1) / height - 0.5, lower - upper)
    off = rgb - np.floor(fading + 0.5).clip(0, 255)[:, None]
    gaps = np.maximum(np.abs(off @ [5, 9, 2]), 5 * np.abs(off).max(axis=2)) // 16
    noise = quantile(np.concatenate([gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]]), 0.6)
    clear = np.clip(0.7 * (gaps.max() - 2 * noise), 3, 14)
    start, ramp = 2 * noise + clear * 4 / 14, clear * 10 / 14
    mask = ((gaps - start) / np.maximum(ramp, 0.7 * maximum_filter(gaps, 3) - start)).clip(0, 1)
    mask = np.floor(255 * mask) / 255  # A byte. On a grainy backdrop, the faint rest would add up.
    turns = (np.rot90(np.maximum.accumulate(np.rot90(mask, turn)), -turn) for turn in range(4))
    mask += np.floor(255 * 0.6 * (np.min(list(turns), axis=0) - mask) + 1e-6) / 255
    return mask, np.interp(noise, [6, 16], [1, 0]) * min(mask.mean() / 0.002, 1)


def framed(rgb):
    """The picture, the mask from 0 to 255, and the isolation."""
    mask, isolation = object_in(rgb)
    centres, radii = [], []
    for masses in (mask.sum(axis=1), mask.sum(axis=0)):
        places = np.arange(len(masses)) + 0.5
        centres.append(np.average(places, weights=masses + 1e-12))
        radii.append(max(2.12 * np.average((places - centres[-1]) ** 2, weights=masses + 1e-12) ** 0.5, 2))
    tents, insides = [], []
    for length, centre, radius in zip(
        mask.shape, centres, np.sqrt(max(radii) * np.array(radii)), strict=True
    ):
        centre, radius = length / 2 + isolation * (np.array([centre, radius]) - length / 2)
        middles, old = centre + radius * ((2 * np.arange(SIDE) + 1) / SIDE - 1), np.arange(-500, 500)
        tent = (max(1.6 * radius / SIDE, 1.6) - np.abs(old + 0.5 - middles[:, None])).clip(0)
        tent /= tent.sum(axis=1, keepdims=True)
        tents.append(tent @ np.eye(length)[old.clip(0, length - 1)])  # The edge goes on for ever.
        insides.append(tent @ ((old >= 0) & (old < length)))
    share = tents[0] @ mask @ tents[1].T * np.outer(*insides)
    pixels = np.stack([tents[0] @ plane @ tents[1].T for plane in np.moveaxis(rgb, 2, 0)], axis=2)
    return pixels, 255 * (1 - isolation * (1 - share)), isolation


def shot(kind, background, noise, seed):
    random = np.random.default_rng(seed)
    fading = np.linspace(0, -20 * (seed % 2), 110)[:, None, None] + np.zeros((110, 128, 3))
    canvas = Image.fromarray(random.normal(fading + background, noise).clip(0, 255).astype(np.uint8))
    thing = cut_out(kind, "red", seed).resize((int(random.integers(30, 100)),) * 2)
    canvas.paste(thing, tuple(random.integers(2, 10, 2).tolist()), thing)
    return np.asarray(canvas)


SHOTS = {
    f"{kind} on {background} with noise {noise}": shot(kind, background, noise, seed)
    for seed, kind in enumerate(KINDS)
    for background, noise in [(255, 0), ((40, 60, 120), 2), (200, 14)]
}
SHOTS["clutter"] = picture(3, 90, 120)


@pytest.mark.parametrize("name", SHOTS)
def test_a_frame_is_what_the_docs_describe(name):
    found = frame(to_packed(SHOTS[name]), False)
    pixels, mask, isolation = framed(to_rgb(without_borders(to_packed(SHOTS[name]))).astype(float))
    assert found.isolation == pytest.approx(isolation, abs=0.001)
    np.testing.assert_allclose(to_rgb(found.pixels), pixels, atol=3)
    np.testing.assert_allclose(found.pixels >> 24, mask, atol=4)


def test_the_pictures_range_from_isolated_to_cluttered():
    isolations = {round(frame(to_packed(one), False).isolation, 1) for one in SHOTS.values()}
    assert isolations > {0, 1}


@pytest.mark.parametrize("bars", [(0, 17, 0, 17), (25, 0, 9, 0), (0, 0, 0, 30)])
@pytest.mark.parametrize("colour", ["black", "white"])
def test_bars_are_cut_off_where_they_end(bars, colour):
    photo = Image.new("RGB", (90, 80), (90, 140, 190))
    photo.paste("red", (30, 20, 50, 50))
    kept = to_rgb(without_borders(to_packed(np.asarray(ImageOps.expand(photo, bars, colour)))))
    assert set(map(tuple, kept.reshape(-1, 3))) == {(90, 140, 190), (255, 0, 0)}
    assert (kept.shape[0] >= 78, kept.shape[1] >= 88) == (True, True)
