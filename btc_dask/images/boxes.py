"""A large image as tiles, so that each step's copy is small."""

from collections.abc import Iterator

#: Width and height.
Size = tuple[int, int]
#: Left, top, right and bottom.
Box = tuple[int, int, int, int]

_TILE_SIDE = 512


def tile_size(cell: Size = (1, 1)) -> Size:
    """Of a tile made of whole cells."""
    width, height = (-(-_TILE_SIDE // side) * side for side in cell)
    return width, height


def tiling(size: Size, tile: Size) -> Iterator[Box]:
    width, height = size
    for top in range(0, height, tile[1]):
        for left in range(0, width, tile[0]):
            yield left, top, min(left + tile[0], width), min(top + tile[1], height)
