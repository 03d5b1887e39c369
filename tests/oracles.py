"""Slow twins of the kernels, written from the papers' equations. They import nothing of the package."""

import itertools
import math
from fractions import Fraction

import numpy as np

# The divisor, then the kernel as the literature prints it; * is the current pixel.
KERNELS = {
    "floyd-steinberg": (16, "0 * 7 / 3 5 1"),
    "jarvis": (48, "0 0 * 7 5 / 3 5 7 5 3 / 1 3 5 3 1"),
    "stucki": (42, "0 0 * 8 4 / 2 4 8 4 2 / 1 2 4 2 1"),
    "burkes": (32, "0 0 * 8 4 / 2 4 8 4 2"),
    "sierra": (32, "0 0 * 5 3 / 2 4 5 4 2 / 0 2 3 2 0"),
    "stevenson": (200, "0 0 0 * 0 32 0 / 12 0 26 0 30 0 16 / 0 12 0 26 0 12 0 / 5 0 12 0 12 0 5"),
}


def pad(rgb, size):
    ys, xs = (np.minimum(np.arange(math.ceil(side / size) * size), side - 1) for side in rgb.shape[:2])
    return rgb[ys][:, xs].astype(int)


def blocks(image, size):
    corners = itertools.product(range(0, image.shape[0], size), range(0, image.shape[1], size))
    return [image[y : y + size, x : x + size] for y, x in corners]


def blockwise(encode_block, rgb, size):
    """Low colours, high colours and bitmaps, a row for each block."""
    return tuple(map(np.array, zip(*map(encode_block, blocks(pad(rgb, size), size)), strict=True)))


def fixed_point_share(error, divisor):
    """The product's one rounding: toward zero, in units of 2**-14 of a summed grey level."""
    unit = Fraction(1, 3 * 2**14)
    return math.trunc(error / divisor / unit) * unit


def edbtc(rgb, size, kernel, share=fixed_point_share):
    image = pad(rgb, size)
    divisor, rows = KERNELS[kernel][0], [row.split() for row in KERNELS[kernel][1].split("/")]
    centre = rows[0].index("*")
    grey = image.sum(axis=2).astype(object) * Fraction(1, 3)  # (1)
    levels = [
        (block.min(), block.max(), block.sum() / block.size) for block in blocks(grey, size)
    ]  # (2) to (4)
    height, width = grey.shape
    bitmap = np.zeros(grey.shape, int)
    for y, x in itertools.product(range(height), range(width)):
        lowest, highest, mean = levels[y // size * (width // size) + x // size]
        bitmap[y, x] = grey[y, x] >= mean  # (5)
        part = share(grey[y, x] - (highest if bitmap[y, x] else lowest), divisor)  # (6), (7)
        for dy, row in enumerate(rows):
            for dx, weight in enumerate(row, -centre):
                if weight not in "0*" and y + dy < height and 0 <= x + dx < width:
                    grey[y + dy, x + dx] += part * int(weight)  # (8)
    low, high = (
        [extreme(block, axis=(0, 1)) for block in blocks(image, size)] for extreme in (np.min, np.max)
    )
    return np.array(low), np.array(high), np.array(blocks(bitmap, size))  # (9), (10)


def bayer(y, x, size):
    """By its closed form: interleave the bits of x ^ y and y, and reverse them."""
    value = 0
    for bit in range(size.bit_length() - 1):
        value = value << 2 | ((x ^ y) >> bit & 1) << 1 | y >> bit & 1
    return value


def odbtc_block(block):
    size, grey = len(block), block.sum(axis=2).astype(object) * Fraction(1, 3)
    lowest, highest = grey.min(), grey.max()
    bitmap = [
        [
            grey[y, x] >= lowest + (highest - lowest) * bayer(y, x, size) / (size * size - 1)
            for x in range(size)
        ]
        for y in range(size)
    ]
    return block.min(axis=(0, 1)), block.max(axis=(0, 1)), bitmap


def mean(values, otherwise):
    """Rounded half up. A side with no pixels takes the whole block's."""
    values = values if len(values) else otherwise
    return np.floor(np.mean(values, axis=0) + 0.5).astype(int)


def sides(block, bitmap):
    pixels = block.reshape(-1, 3)
    return mean(block[~bitmap], pixels), mean(block[bitmap], pixels)


def btc_block(block):
    bitmap = block.sum(axis=2) >= block.sum(axis=2).mean()
    return *sides(block, bitmap), bitmap


def squared_error(block, bitmap, low, high):
    return int(((block - np.where(bitmap[..., None], high, low)) ** 2).sum())  # (2)


def colony(bitmap, error_of):
    """Steps 3 to 7 of the BACOBTC paper: every ant tries its flip and keeps the bit with more pheromone."""
    for ant in np.ndindex(bitmap.shape):
        flipped = bitmap.copy()
        flipped[ant] ^= True
        pheromone = [Fraction(1, 2), Fraction(1, 2)]
        for trial in (bitmap, flipped):
            error = error_of(trial)
            pheromone[int(trial[ant])] += Fraction(1, error) if error else math.inf  # (3), (4)
        bitmap[ant] = pheromone[1] > pheromone[0]  # (5)


def bacobtc_block(block, random, passes=0):
    channels = [block[..., channel].ravel() for channel in range(3)]
    low = np.array([mean(values[values < values.mean()], values) for values in channels])  # (1)
    high = np.array([mean(values[values >= values.mean()], values) for values in channels])
    bitmap = random.random(block.shape[:2]) < 0.5
    colony(bitmap, lambda trial: squared_error(block, trial, low, high))
    for _ in range(passes):
        colony(bitmap, lambda trial: squared_error(block, trial, *sides(block, trial)))
    return *(sides(block, bitmap) if passes else (low, high)), bitmap


def nearest(vectors, codebook):
    """(11) to (13): on bits, squared distance is Hamming distance."""
    return ((vectors[:, None].astype(int) - codebook[None].astype(int)) ** 2).sum(axis=2).argmin(axis=1)


def product(rgb, mask, isolation, codebook):
    """The product recipe's row for a framed picture, block by block, as docs/recipes.md has it."""
    near, texture, cells = np.zeros(len(codebook)), np.zeros((8, 4)), np.zeros((8, 6, 8))
    offsets, middles = np.array([-3, -1, 1, 3]), (np.arange(32) + 0.5) / 32

    def spread(colour, reach):
        bell = (1 + ((codebook - np.asarray(colour, float)) ** 2).sum(axis=1) / (16 * reach**2)) ** -8
        return bell / bell.sum()

    def tent(place, bins):
        return np.maximum(1 - np.abs(np.clip(place, 0, bins - 1) - np.arange(bins)), 0)

    def pooled(at, count):
        bells = np.exp(-0.5 * ((middles[:, None] - (np.arange(count) + 0.5) / count) / 0.08) ** 2)
        return bells[at] / bells.sum(axis=0)

    for y, x in itertools.product(range(32), repeat=2):
        window = np.s_[2 * y : 2 * y + 4, 2 * x : 2 * x + 4]
        (low,), (high,), (bits,) = blockwise(btc_block, rgb[window], 4)
        (faint,), (strong,), (inside,) = blockwise(btc_block, np.dstack([mask[window]] * 3), 4)
        belongs, contrast = np.where(inside, strong[0], faint[0]) / 255, np.abs(np.subtract(high, low)).max()
        weight = (
            belongs.mean() ** 2 / np.prod(1 + (11 - 7 * isolation) / 4 * (middles[[y, x]] - 0.5) ** 2) ** 4
        )
        for side, (red, green, blue) in enumerate((low, high) if y % 2 == 0 else ()):
            chroma = np.array([red - green, (red + green) / 2 - blue])
            chroma = 128 + 0.55 * chroma * np.sqrt(128 / np.sqrt(chroma @ chroma + 64))
            if (share := weight * belongs[bits == side].sum() / 16) > 1e-4:
                near += share * spread([(red + 2 * green + blue) / 16, *chroma], 3)
        parted = (bits[1:] != bits[:-1]).sum() + (bits[:, 1:] != bits[:, :-1]).sum()
        texture += weight * np.outer(tent(np.log2(contrast + 0.5), 8), tent((parted - 4) / 2.5, 4))
        edges = (
            (bits, strong[0] / 255 * np.sqrt(contrast / 127.5)),
            (inside, 3 * (strong[0] - faint[0]) / 255),
        )
        for bitmap, strength in edges:
            slope = complex(bitmap.sum(axis=0) @ offsets, bitmap.sum(axis=1) @ offsets)
            turn = np.abs((np.angle(slope) / np.pi * 8 - np.arange(8) + 4) % 8 - 4)
            shares = np.einsum("i,j,k", pooled(y, 8), pooled(x, 6), np.maximum(1 - turn, 0))
            cells += strength * abs(slope) * shares
    wide = sum(share * spread(word, 8) for share, word in zip(near, codebook, strict=True))
    shape = np.maximum(cells, cells[:, ::-1, -np.arange(8)])[:, :3]
    parts = (near**0.5 + wide**0.5, 1), (shape**0.5, 0.9 + 1.2 * isolation), (texture**0.5, 0.7)
    return np.concatenate([length * part.ravel() / np.linalg.norm(part) for part, length in parts])


def distances(query, rows, parts, weights, distance):
    """Equations 1 to 4 of the ODBTC paper."""
    a, b = np.asarray(query, float), np.asarray(rows, float)
    terms = {
        "l1": np.abs(a - b),
        "l2": (a - b) ** 2,
        "chi2": ((a - b) / (a + b + 0.001)) ** 2,
        "canberra": np.abs(a - b) / (a + b + 0.001),
    }[distance]
    total = sum(weights.get(name, 1) * terms[:, part].sum(axis=1) for name, part in parts.items())
    return np.sqrt(total) if distance == "l2" else total


def precision_and_recall(features, labels, parts, top, include_query, weights=None, distance="canberra"):
    """(18) to (21), from the all-pairs matrix that the product never builds."""
    labels, precisions, recalls = np.asarray(labels), [], []
    for query, row in enumerate(features):
        order = np.argsort(distances(row, features, parts, weights or {}, distance), kind="stable")
        order = order if include_query else order[order != query]
        relevant = labels[order] == labels[query]
        precisions.append(relevant[:top].sum() / top)
        recalls += [relevant[:top].sum() / relevant.sum()] if relevant.any() else []
    return np.mean(precisions), np.mean(recalls)
