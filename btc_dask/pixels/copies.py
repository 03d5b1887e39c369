"""The verdict on two photos: cheap looks rule most pairs out, and only a copy gets the closest."""

from enum import IntFlag

import numpy as np

from btc_dask.kernels.jit import kernel
from btc_dask.pixels.alignment import Fit, as_sharp, guess, mapped, overlap, refined, rough_fit
from btc_dask.pixels.differences import Disagreement, disagreement, grain_shared
from btc_dask.pixels.kinds import BLANK
from btc_dask.pixels.photo import SIDE, Photo
from btc_dask.pixels.zones import coverage
from btc_dask.recipes.product.background import gap

#: Verdicts that were stored by another revision are not used.
REVISION = 1

_GLANCE, _COARSE, _FINE = (40.0, 3, 16.0), (100.0, 2, 12.0), (float(SIDE), 1, 12.0)
_HOPELESS_COST, _DIFFERENT = 0.25, Disagreement(True, False, False)
_AT_A_GLANCE = 20.0  # Levels that a copy may differ by.
#: The same at a quarter of the size in lightness, red and blue, and at full size: for a clean pair, and for
#: one as noisy as JPEG at quality 40, whose fit has the cost below.
_TOLERANCES, _NOISY_COST = ((6.0, 6.0), (7.0, 10.0), (8.5, 12.0), (14.5, 20.0)), 0.08
#: A picture with less contrast has less noise too, so the tolerances shrink with it, down to half.
_FULL_CONTRAST = 80
#: A quarter of a thumbnail blurs a lipstick's shade away. So colour is compared at up to half of the size,
#: at which JPEG stores it, unless one photo is much smaller and has lost colour that the other has kept.
_ENOUGH_STEPS_FOR_COLOUR = 48
_LEAST_COVERAGE, _ONE_COLOUR = 0.7, 32
#: Outlines may differ only if the grain inside them agrees, and there are pixels enough to show it.
_LEAST_GRAIN, _FEWEST_STEPS_FOR_GRAIN = 0.65, 150


class Match(IntFlag):
    """How a copy differs from the first photo. Different photos have no flag at all."""

    COPY = 1
    RESIZED = 2
    CROPPED = 4
    PADDED = 8
    MIRRORED = 16
    LIGHTER = 32
    DARKER = 64
    MARKED = 128
    RECUT = 256
    #: It shows much that the first is too small to show, so other copies of the first may differ from it.
    SHARPER = 512


def compare(first: Photo, second: Photo) -> Match:
    if np.array_equal(first.pixels, second.pixels):
        return _described(first, second, guess(first.inside, second.inside, 1.0, 1.0))
    fit, found = _closest(first, second)
    if found.on_object:
        return Match(0)
    return (
        _described(first, second, fit)
        | Match.MARKED * found.in_marks
        | Match.RECUT * (found.on_outline and not found.in_marks)
    )


@kernel
def _closest(first: Photo, second: Photo) -> tuple[Fit, Disagreement]:
    straight, mirrored = rough_fit(first, second, 1.0), rough_fit(first, second, -1.0)
    best, other = (straight, mirrored) if straight.cost <= mirrored.cost else (mirrored, straight)
    if gap(first.frame, second.frame) > _ONE_COLOUR:  # A frame may be what is sold.
        return best, _DIFFERENT
    for fit in (best, other):  # A garment is nearly its own mirror image, so the other may be the right one.
        if fit.cost < min(2 * best.cost + 0.01, _HOPELESS_COST):
            fit, found = _judged(first, second, fit)
            if not found.on_object:
                return fit, found
    return best, _DIFFERENT


@kernel
def _judged(first: Photo, second: Photo, fit: Fit) -> tuple[Fit, Disagreement]:
    fit = refined(first, second, fit, _GLANCE)
    box = overlap(first, second, fit)
    glance = disagreement(first, second, as_sharp(fit), 48.0, (_AT_A_GLANCE, 0.0, 0.0))
    if glance.on_object or (glance.on_outline and not glance.in_marks):  # No new cut moves an outline so far.
        return fit, _DIFFERENT
    if min(coverage(first, box), coverage(second, mapped(box, fit))) < _LEAST_COVERAGE:
        return fit, _DIFFERENT
    fit = refined(first, second, refined(first, second, fit, _COARSE), _FINE)
    if min(first.contrast, second.contrast) <= BLANK:  # Nothing says that two swatches are one, lit anew.
        fit = Fit(fit.scale_y, fit.scale_x, fit.shift_y, fit.shift_x, 1.0, 0.0, 0.0, 0.0)
    noise = np.sqrt(min(fit.cost / _NOISY_COST, 1))
    share = min(max(max(first.contrast, second.contrast) / _FULL_CONTRAST, 0.5), 1)
    light, red, blue, detail = [share * (low + noise * (high - low)) for low, high in _TOLERANCES]
    sides = max(first.pixels.shape), max(second.pixels.shape) * fit.scale_y
    steps = 2 * max(box[2:]) * min(sides)
    closer = min(steps / 2 * min(sides) / max(sides), _ENOUGH_STEPS_FOR_COLOUR)
    coarse = disagreement(first, second, as_sharp(fit), max(steps / 4, closer), (light, red, blue))
    if coarse.on_object:
        return fit, coarse
    fine = disagreement(first, second, fit, float(SIDE), (detail, 0.0, 0.0))
    is_recut, differs = coarse.on_outline or fine.on_outline, fine.on_object
    if is_recut and not differs:
        differs = (
            steps < _FEWEST_STEPS_FOR_GRAIN or grain_shared(first, second, fit, steps / 2) < _LEAST_GRAIN
        )
    return fit, Disagreement(differs, is_recut, coarse.in_marks or fine.in_marks)


def _described(first: Photo, second: Photo, fit: Fit) -> Match:
    _, _, down, across = overlap(first, second, fit)
    shown = [one.pixels.size / max(one.pixels.shape) ** 2 / 4 for one in (first, second)]
    growth, exposure = shown[1] / fit.scale_y / abs(fit.scale_x) / shown[0], fit.gain + fit.offset / 160
    facts = {
        Match.COPY: True,
        Match.RESIZED: abs(fit.scale_y * second.side / first.side - 1) > 0.03,
        Match.CROPPED: growth < 1.03 and down * across < 0.94 * first.inside[2] * first.inside[3],
        Match.PADDED: growth > 1.03,
        Match.SHARPER: fit.scale_y * max(second.pixels.shape) > 1.3 * max(first.pixels.shape),
        Match.MIRRORED: fit.scale_x < 0,
        Match.LIGHTER: exposure > 1.03,
        Match.DARKER: exposure < 0.97,
    }
    return Match(sum(flag for flag, holds in facts.items() if holds))
