"""Bare decoding, and other ways to describe a photo, each called as its own docs suggest."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import imagehash
import numpy as np
import pdqhash
from PIL import Image

from benchmarks.harness import CORES, timed


def on_every_core(work: Callable[[str], object], paths: Sequence[Path]) -> float:
    """The seconds, in one process a core. Starting them and listing the files are not counted."""
    names = list(map(str, paths))
    with ProcessPoolExecutor(CORES) as pool:
        list(pool.map(work, names[: 4 * CORES]))
        return timed(lambda: list(pool.map(work, names, chunksize=len(names) // (20 * CORES) + 1)))


def decode(path: str, side: int | None = None) -> None:
    """With `side`, a JPEG is decoded at the smallest scale whose long side reaches that."""
    with Image.open(path) as image:
        if side:
            image.draft(None, tuple(max(one * side // max(image.size), 1) for one in image.size))
        image.load()


def decoding_seconds(paths: Sequence[Path], side: int | None = None) -> float:
    """The limit of indexing: Pillow doing nothing but decode."""
    return on_every_core(partial(decode, side=side), paths)


def phash(path: Path) -> np.ndarray:
    """64 bits, as zeros and ones."""
    with Image.open(path) as image:
        return imagehash.phash(image).hash.ravel()


def pdq(path: Path) -> np.ndarray:
    """256 bits for the picture, and for its mirror image."""
    with Image.open(path) as image:
        hashes, _ = pdqhash.compute_dihedral(np.asarray(image.convert("RGB")))
    return np.stack([hashes[0], hashes[5]])


def hsv_histogram(path: Path) -> np.ndarray:
    """From OpenCV's quickest decode, at 1/8 scale."""
    cv2.setNumThreads(1)  # The callers use one process a core.
    hsv = cv2.cvtColor(cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_8), cv2.COLOR_BGR2HSV)
    return cv2.calcHist([hsv], [0, 1, 2], None, [8, 8, 8], [0, 180, 0, 256, 0, 256]).ravel()


def dinov2(paths: list[Path]) -> np.ndarray:
    """DINOv2-small's class token, at unit length. The model's own preparation is a centre crop."""
    import torch
    from transformers import AutoImageProcessor, AutoModel

    name = "facebook/dinov2-small"
    prepare, model = AutoImageProcessor.from_pretrained(name), AutoModel.from_pretrained(name).eval()
    batches = []
    for start in range(0, len(paths), 16):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
        with torch.inference_mode():
            tokens = model(**prepare(images, return_tensors="pt")).pooler_output
        batches.append(torch.nn.functional.normalize(tokens).numpy())
    return np.concatenate(batches)
