"""A small shop, drawn: shoes, hats, watches and bags in several colours, on white."""

import csv
import math
import random
from collections.abc import Callable
from pathlib import Path

from PIL import Image, ImageDraw

COLOURS = {
    "red": (200, 40, 45),
    "orange": (235, 135, 35),
    "green": (50, 135, 75),
    "blue": (45, 95, 190),
    "purple": (125, 65, 160),
    "brown": (120, 75, 45),
}
_CANVAS = 1000  # Drawn large and reduced, for smooth edges.
_DARK, _LIGHT, _GOLD = (40, 40, 45), (238, 235, 228), (212, 175, 85)

Colour = tuple[int, ...]


def _shade(colour: Colour, factor: float) -> Colour:
    return tuple(min(255, round(channel * factor)) for channel in colour)


def _shoe(pen: ImageDraw.ImageDraw, colour: Colour, vary: Callable[[int], int]) -> None:
    collar = 330 + vary(50)
    upper = [
        (110, 660),
        (120, collar),
        (260, collar + 50),
        (390, collar - 10),
        (620, 510),
        (850, 565),
        (900, 660),
    ]
    pen.polygon(upper, colour)
    pen.pieslice((720, 560, 905, 760), 180, 360, _shade(colour, 0.75))
    pen.rounded_rectangle((90, 645, 915, 730 + vary(15)), 40, (215, 210, 200))
    pen.rounded_rectangle((100, 715, 905, 750), 16, _DARK)
    for lace in range(5):
        x, y = 410 + 45 * lace, collar + 15 + (505 - collar) * lace / 5
        pen.line((x, y, x - 45, y + 60), _LIGHT, 13)


def _hat(pen: ImageDraw.ImageDraw, colour: Colour, vary: Callable[[int], int]) -> None:
    brim = 80 + vary(35)
    pen.ellipse((brim, 530, 1000 - brim, 770), _shade(colour, 0.8))
    pen.rounded_rectangle((280, 260 + vary(40), 720, 670), 140, colour)
    pen.rounded_rectangle((278, 545, 722, 635), 20, _DARK)


def _watch(pen: ImageDraw.ImageDraw, colour: Colour, vary: Callable[[int], int]) -> None:
    strap, radius = 105 + vary(15), 200 + vary(20)
    pen.rounded_rectangle((500 - strap, 60, 500 + strap, 940), 50, colour)
    pen.circle((500, 500), radius, _LIGHT, (150, 152, 158), 30)

    def at(turn: float, reach: float) -> tuple[float, float]:
        return 500 + reach * radius * math.sin(turn * math.tau), 500 - reach * radius * math.cos(
            turn * math.tau
        )

    for hour in range(12):
        pen.line((at(hour / 12, 0.66), at(hour / 12, 0.78)), _DARK, 8)
    for reach in (0.42, 0.62):
        pen.line((at(0, 0), at(vary(50) / 100, reach)), _DARK, 12)


def _bag(pen: ImageDraw.ImageDraw, colour: Colour, vary: Callable[[int], int]) -> None:
    side, flap = 150 + vary(30), 560 + vary(30)
    pen.arc((330, 130 + vary(30), 670, 650), 180, 360, _shade(colour, 0.6), 30)
    pen.polygon([(side + 60, 380), (940 - side, 380), (1000 - side, 850), (side, 850)], colour)
    pen.polygon(
        [(side + 60, 380), (940 - side, 380), (963 - side, flap), (side + 37, flap)], _shade(colour, 0.8)
    )
    pen.rounded_rectangle((455, flap - 45, 545, flap + 45), 14, _GOLD)


KINDS = {"shoes": _shoe, "hats": _hat, "watches": _watch, "bags": _bag}


def cut_out(kind: str, colour: str, seed: int) -> Image.Image:
    chance = random.Random(f"{kind} {colour} {seed}")
    canvas = Image.new("RGBA", (_CANVAS, _CANVAS))
    tone = _shade(COLOURS[colour], chance.uniform(0.95, 1.05))
    KINDS[kind](ImageDraw.Draw(canvas), tone, lambda most: chance.randint(-most, most))
    return canvas.rotate(chance.uniform(-6, 6)).reduce(3)


def draw(kind: str, colour: str, seed: int) -> Image.Image:
    thing = cut_out(kind, colour, seed)
    return Image.alpha_composite(Image.new("RGBA", thing.size, "white"), thing).convert("RGB")


def draw_shop(folder: Path, each: int = 6) -> Path:
    """Write the photos and a table of them, and return the table's path."""
    rows = []
    for kind in KINDS:
        (folder / kind).mkdir(parents=True, exist_ok=True)
        for colour in COLOURS:
            for number in range(1, each + 1):
                path = f"{kind}/{colour}-{number}.jpg"
                draw(kind, colour, number).save(folder / path, quality=90)
                rows.append({"path": path, "kind": kind, "colour": colour, "look": f"{colour} {kind}"})
    with (folder / "items.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return folder / "items.csv"
