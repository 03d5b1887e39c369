"""What can be chosen about an encoding. Free of NumPy, so that `--help` can list it quickly."""

from dataclasses import dataclass

ENCODERS = ("edbtc", "odbtc", "bacobtc", "btc")
BLOCK_SIZES = (4, 8, 16, 32)

#: The weights right of the pixel, then the rows below, centred on it. They sum to the divisor.
DIFFUSION_KERNELS: dict[str, tuple[tuple[int, ...], ...]] = {
    "floyd-steinberg": ((7,), (3, 5, 1)),
    "jarvis": ((7, 5), (3, 5, 7, 5, 3), (1, 3, 5, 3, 1)),
    "stucki": ((8, 4), (2, 4, 8, 4, 2), (1, 2, 4, 2, 1)),
    "burkes": ((8, 4), (2, 4, 8, 4, 2)),
    "sierra": ((5, 3), (2, 4, 5, 4, 2), (0, 2, 3, 2, 0)),
    "stevenson": (
        (0, 32),
        (12, 0, 26, 0, 30, 0, 16),
        (0, 12, 0, 26, 0, 12, 0),
        (5, 0, 12, 0, 12, 0, 5),
    ),
}


@dataclass(frozen=True)
class Encoding:
    """All that decides a stream. `kernel` matters to EDBTC alone, `colony_passes` to BACOBTC."""

    encoder: str
    block_size: int
    kernel: str
    colony_passes: int
