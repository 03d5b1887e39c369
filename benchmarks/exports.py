"""Listing a million rows of a Shopify CSV and of an XML feed, each beside the same rows as a plain CSV."""

import csv
import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks.harness import fresh, parser, peak_memory, report

_SIZES = "S", "M", "L", "XL"
_TEXT = "<p>Woven from linen, and washed until it is soft. It has a relaxed cut, and keeps its colour.</p>"


def _url(number: int) -> str:
    return f"https://cdn.shop.invalid/s/files/1/0533/2089/products/{number * 7919 % 10**7}.jpg?v=1712345678"


def shopify(count: int) -> Iterator[dict]:
    """Four rows to a product. Each has a variant and a photo, so there are as many items as rows."""
    for at in range(count):
        product, size = divmod(at, len(_SIZES))
        own = {"Title": f"Linen shirt {product}", "Body (HTML)": f"{_TEXT} {product}", "Vendor": "Marram"}
        own |= {"Type": "Shirts", "Tags": "summer, linen", "Published": "TRUE", "Option1 Name": "Size"}
        yield {
            "Handle": f"linen-shirt-{product * 7919 % 10**7}",
            **(dict.fromkeys(own, "") if size else own),
            "Option1 Value": _SIZES[size],
            "Variant SKU": f"LS-{at}",
            "Variant Inventory Qty": at % 9,
            "Variant Price": f"{product % 400}.95",
            "Image Src": _url(at),
            "Image Position": size + 1,
        }


def google(count: int) -> Iterator[dict]:
    for at in range(count):
        product = at // len(_SIZES)
        yield {
            "id": f"LS-{at}",
            "item_group_id": f"P{product}",
            "title": f"Linen shirt {product}",
            "description": f"{_TEXT} {product}",
            "link": f"https://shop.invalid/products/linen-shirt-{product}",
            "image_link": _url(at),
            "price": f"{product % 400}.95 USD",
            "availability": "in_stock",
            "brand": "Marram",
            "size": _SIZES[at % len(_SIZES)],
        }


def write(path: Path, rows: Iterable[dict], photos: str) -> None:
    """A plain table has its `photos` under "path"."""
    with path.open("w", newline="") as file:
        if path.suffix == ".csv":
            writer = csv.writer(file)
            for at, row in enumerate(rows):
                writer.writerows([["path" if name == photos else name for name in row]] * (not at))
                writer.writerow(row.values())
            return
        file.write('<rss version="2.0" xmlns:g="http://base.google.com/ns/1.0"><channel>\n')
        for row in rows:
            cells = "".join(f"  <g:{name}>{escape(cell)}</g:{name}>\n" for name, cell in row.items())
            file.write(f"<item>\n{cells}</item>\n")
        file.write("</channel></rss>\n")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1_000_000)
    options = arguments.parse_args()
    work, found = options.work / f"exports-{options.rows}", []
    work.mkdir(parents=True, exist_ok=True)
    for rows, export, photos in ((shopify, "shopify.csv", "Image Src"), (google, "feed.xml", "image_link")):
        tables = {work / f"plain-{Path(export).stem}.csv": photos, work / export: ""}
        for path, renamed in tables.items():
            if not path.exists():
                write(path, rows(options.rows), renamed)
        for place, flags in {"threads": ["--workers", "0"], "one worker": ["--workers", "1"]}.items():
            plain = 0.0
            for path in tables:  # A dry run lists and plans, and asks no server.
                call = [
                    "index",
                    path,
                    fresh(work / "index"),
                    "--dry-run",
                    "--json",
                    "--memory",
                    "1GB",
                    *flags,
                ]
                started = time.perf_counter()
                peak, said = peak_memory(call)
                plain = plain or time.perf_counter() - started
                seconds = time.perf_counter() - started
                facts = {"items": json.loads(said)["items"], "s": round(seconds, 1), "peak MB": peak // 10**6}
                found.append(
                    {"table": path.name, "on": place, **facts, "of plain": round(seconds / plain, 2)}
                )
    report(f"`index --dry-run --memory 1GB` on {options.rows:,} rows", found)


if __name__ == "__main__":
    main()
