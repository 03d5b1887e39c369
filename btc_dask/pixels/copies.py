"""The verdict on two photos: cheap looks rule most pairs out, and only a copy gets the closest."""

from collections.abc import Iterator
from enum import IntFlag
from operator import attrgetter

import numpy as np

from btc_dask.pixels.alignment import Fit, guess, mapped, overlap, refined
from btc_dask.pixels.differences import Disagreement, coverage, disagreement, grain_shared
from btc_dask.pixels.kinds import is_blank
from btc_dask.pixels.photo import SIDE, Photo

#: Verdicts that were stored by another revision are not used.
REVISION = 1

#: Levels that a copy may differ by: at a glance; in lightness and colour at a quarter of the size; and at
#: full size, with more for a noisy pair. JPEG at quality 40 comes near these.
_GLANCE, _COARSE, _FINE, _MOST_FOR_NOISE = 20.0, (6.0, 9.0, 11.0), 14.5, 5.5
_NOISY_COST, _HOPELESS_COST = 0.08, 0.3
#: A picture with less contrast has less noise too, so the tolerances shrink with it, down to half.
_FULL_CONTRAST = 80
_LEAST_COVERAGE = 0.7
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


def compare(first: Photo, second: Photo) -> Match:
    if np.array_equal(first.pixels, second.pixels):
        return _described(first, second, guess(first.inside, second.inside, 1, 1.0))
    fits = [min(_rough_fits(first, second, mirror), key=attrgetter("cost")) for mirror in (1, -1)]
    fits.sort(key=attrgetter("cost"))
    for fit in fits:  # A garment is nearly its own mirror image, so the second may be the right one.
        if fit.cost < min(2 * fits[0].cost + 0.01, _HOPELESS_COST) and (match := _judged(first, second, fit)):
            return match
    return Match(0)


def _rough_fits(first: Photo, second: Photo, mirror: int) -> Iterator[Fit]:
    starts = [(first.object, second.object, 1.0), (first.inside, second.inside, 1.0)]
    # Brightening washes a pale object out, and a fit that does not expect that slides off.
    if first.darkest > 60 and 0.02 < abs((gain := second.darkest / first.darkest) - 1) < 0.15:
        starts.append((first.inside, second.inside, gain))
    for ours, theirs, gain in starts:
        yield refined(first, second, guess(ours, theirs, mirror, gain), 20.0, 2, 30.0)


def _judged(first: Photo, second: Photo, fit: Fit) -> Match:
    def beyond(steps: float, *tolerances: float) -> Disagreement:
        return disagreement(first, second, fit, steps, np.array(tolerances, np.float32))

    fit = refined(first, second, fit, 40.0, 3, 16.0)._replace(softness=0.0)
    box = overlap(first, second, fit)
    if beyond(48.0, _GLANCE).on_object:
        return Match(0)
    if min(coverage(first, box), coverage(second, mapped(box, fit))) < _LEAST_COVERAGE:
        return Match(0)
    if is_blank(first) or is_blank(second):  # Nothing says that two swatches are one, lit differently.
        fit = fit._replace(gain=1.0, offset=0.0)
    else:
        fit = refined(first, second, fit, 100.0, 2, 12.0)._replace(softness=0.0)
    share = min(max(max(first.contrast, second.contrast) / _FULL_CONTRAST, 0.5), 1)
    steps = 2 * max(box[2:]) * min(max(first.pixels.shape), max(second.pixels.shape) * fit.scale_y)
    if (coarse := beyond(steps / 4, *(share * one for one in _COARSE))).on_object:
        return Match(0)
    fit = refined(first, second, fit, float(SIDE), 1, 12.0)
    fine = beyond(float(SIDE), share * (_FINE + _MOST_FOR_NOISE * min(fit.cost / _NOISY_COST, 1) ** 0.5))
    is_recut, is_marked = coarse.on_outline or fine.on_outline, coarse.in_marks or fine.in_marks
    if fine.on_object or (is_recut and steps < _FEWEST_STEPS_FOR_GRAIN):
        return Match(0)
    if is_recut and grain_shared(first, second, fit, steps / 2) < _LEAST_GRAIN:
        return Match(0)
    return _described(first, second, fit) | Match.MARKED * is_marked | Match.RECUT * is_recut


def _described(first: Photo, second: Photo, fit: Fit) -> Match:
    _, _, down, across = overlap(first, second, fit)
    shown = [one.pixels.size / max(one.pixels.shape) ** 2 / 4 for one in (first, second)]
    growth, exposure = shown[1] / fit.scale_y / abs(fit.scale_x) / shown[0], fit.gain + fit.offset / 160
    facts = {
        Match.COPY: True,
        Match.RESIZED: abs(fit.scale_y * second.side / first.side - 1) > 0.03,
        Match.CROPPED: growth < 1.03 and down * across < 0.94 * first.inside[2] * first.inside[3],
        Match.PADDED: growth > 1.03,
        Match.MIRRORED: fit.scale_x < 0,
        Match.LIGHTER: exposure > 1.03,
        Match.DARKER: exposure < 0.97,
    }
    return Match(sum(flag for flag, holds in facts.items() if holds))
