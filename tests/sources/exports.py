"""One made-up shop, as each platform would write it. A photo is `p/<number>.jpg` below some prefix."""

import csv
import io
from typing import NamedTuple
from xml.sax.saxutils import escape


class Variant(NamedTuple):
    sku: str
    price: float
    stock: int = 1
    photo: int | None = None


class Product(NamedTuple):
    key: str
    title: str
    photos: list[int]
    variants: list[Variant]


SHOP = [
    Product("mule", 'Mule, heel 3"', [0, 1, 2], [Variant("mule-36", 80, 0), Variant("mule-37", 1200.5)]),
    Product("cap", '"Cap', [3, 4, 9], [Variant("cap-red", 9.5), Variant("cap-blue", 11, photo=4)]),
    Product("007", "Belt & buckle", [5, 9], [Variant("007", 25)]),
    Product("voucher", "Voucher", [], [Variant("voucher", 50)]),
]


def written(rows, **options):
    file = io.StringIO()
    header = list(dict.fromkeys(name for row in rows for name in row))
    csv.writer(file, lineterminator="\n", **options).writerows(
        [header, *([row.get(name, "") for name in header] for row in rows)]
    )
    return file.getvalue()


def shopify(products, url):
    for key, title, photos, variants in products:
        for at in range(max(len(photos), len(variants))):
            row = {"Handle": key, "Title": title * (not at), "Body (HTML)": "<p>a\nb</p>" * (not at)}
            if at < len(variants):
                sku, price, stock, photo = variants[at]
                row |= {"Variant SKU": sku, "Variant Price": f"{price:.2f}", "Variant Inventory Qty": stock}
                row |= {"Variant Image": "" if photo is None else url(photo)}
            yield row | (
                {"Image Src": url(photos[::-1][at]), "Image Position": at + 1} if photos[at:] else {}
            )


def newer_shopify(products, url):
    names = {
        "Handle": "URL handle",
        "Body (HTML)": "Description",
        "Variant SKU": "SKU",
        "Variant Price": "Price",
        "Variant Inventory Qty": "Inventory quantity",
        "Variant Image": "Variant image URL",
        "Image Src": "Product image URL",
    }
    return ({names.get(name, name): cell for name, cell in row.items()} for row in shopify(products, url))


def woocommerce(products, url):
    for number, (key, title, photos, variants) in enumerate(products, 100):
        images = ", ".join(url(one).replace(",", "\\,") for one in photos)
        own = {"ID": number, "Type": "variable", "SKU": key, "Name": title, "In stock?": 1, "Images": images}
        if not variants[1:]:
            yield own | {"Type": "simple", "Regular price": f"{variants[0].price:.2f}".replace(".", ",")}
            continue
        yield own
        for at, (sku, price, stock, photo) in enumerate(variants):
            yield {
                "ID": 100 * number + at,
                "Type": "variation",
                "SKU": sku,
                "In stock?": stock,
                "Regular price": f"{price:.2f}".replace(".", ","),
                "Images": "" if photo is None else url(photo),
                "Parent": f"id:{number}" if at else key,
            }


def magento(products, url):
    for key, title, photos, variants in products:
        own = {
            "sku": key,
            "store_view_code": "",
            "name": title,
            "additional_images": ",".join(map(url, photos)),
        }
        own["base_image"] = url(photos[0]) if photos else "no_selection"
        yield {
            "sku": key,
            "store_view_code": "de",
            "name": "Ware",
            "price": 1,
            "base_image": own["base_image"],
        }
        if not variants[1:]:
            yield own | {"price": f"{variants[0].price:.6f}"}
            continue
        for sku, price, stock, photo in variants:
            image = "" if photo is None else url(photo)
            yield {"sku": sku, "price": f"{price:.6f}", "is_in_stock": stock, "base_image": image}
        yield own | {"configurable_variations": "|".join(f"sku={one.sku},size=a" for one in variants)}


def google(products, url):
    for key, title, photos, variants in products:
        for sku, price, stock, photo in variants:
            first, *others = [url(one) for one in dict.fromkeys([photo, *photos]) if one is not None] or [""]
            yield {
                "id": sku,
                "item_group_id": key * bool(variants[1:]),
                "title": title,
                "price": f"{price:.2f} USD",
                "availability": "in_stock" if stock else "out_of_stock",
                "image_link": first,
                "additional_image_link": ",".join(others),
            }


def unquoted(rows):
    return written(rows, delimiter="\t", quoting=csv.QUOTE_NONE, quotechar=None)


def xml(rows, tag="item"):
    def element(row):
        cells = [(name, cell) for name, cell in row.items() if name != "additional_image_link"]
        cells += [("additional_image_link", one) for one in row["additional_image_link"].split(",")]
        fields = (f"<g:{name}>{escape(cell)}</g:{name}>" for name, cell in cells if cell)
        return f"<{tag}>{''.join(fields)}</{tag}>\n"

    space, items = 'xmlns:g="http://base.google.com/ns/1.0"', "".join(map(element, rows))
    if tag == "entry":
        return f'<feed xmlns="http://www.w3.org/2005/Atom" {space}><title>Shop</title>{items}</feed>'
    return f'<?xml version="1.0"?>\n<rss {space}><channel><title>Shop</title>{items}</channel></rss>'


#: By a file's name: its rows, how they are written, its platform, and its columns of titles and prices.
EXPORTS = {
    "shopify.csv": (shopify, written, "Shopify", "title", "variant price"),
    "newer-shopify.csv": (newer_shopify, written, "Shopify", "title", "price"),
    "woocommerce.csv": (woocommerce, written, "WooCommerce", "name", "regular price"),
    "magento.csv": (magento, written, "Magento", "name", "price"),
    "google.tsv": (google, unquoted, "Google Merchant", "title", "price"),
    "rss.xml": (google, xml, "Google Merchant", "title", "price"),
    "atom": (google, lambda rows: xml(rows, "entry"), "Google Merchant", "title", "price"),
}
