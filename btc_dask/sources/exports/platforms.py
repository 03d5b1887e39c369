"""Which columns of a shop platform's export play which part. Flags describe any other table likewise."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Layout:
    #: The platform's. A layout that flags describe has none.
    name: str
    #: A photo that several rows name takes the cells of the row that has it in the earliest of these.
    photos: tuple[str, ...]
    #: A row is known by the first of these that it fills. A later one is marked, as in `id:12`.
    keys: tuple[str, ...]
    #: A variant names its product here, or the product its variants, as in `sku=A,size=S|sku=B,size=M`.
    parent: str = ""
    children: str = ""
    #: Of the rows with one key, only the product's own fills this.
    head: str = ""
    #: A row that fills this is a translation.
    view: str = ""
    #: The photos from this column on are the whole product's, whichever variant shares their row.
    gallery_from: int | None = None
    #: Where the photos and the key could be any table's, the header has one of these too.
    signs: tuple[str, ...] = ()


PLATFORMS = (
    Layout(
        "Shopify",
        photos=("variant_image", "variant_image_url", "image_src", "product_image_url"),
        keys=("handle", "url_handle"),
        head="title",
        gallery_from=2,
    ),
    Layout(
        "WooCommerce",
        photos=("images",),
        keys=("sku", "id"),
        parent="parent",
        signs=("regular_price", "parent", "in_stock?", "visibility_in_catalog"),
    ),
    Layout(
        "Magento",
        photos=("base_image", "small_image", "thumbnail_image", "additional_images"),
        keys=("sku",),
        children="configurable_variations",
        view="store_view_code",
    ),
    Layout(
        "Google Merchant",
        photos=("image_link", "additional_image_link", "lifestyle_image_link"),
        keys=("id",),
        parent="item_group_id",
    ),
)


def spelled(name: str) -> str:
    """Google takes `image_link`, `image link` and `g:image_link` alike."""
    return name.removeprefix("g:").replace(" ", "_")


def recognised(header: Iterable[str]) -> Layout | None:
    """The first platform whose columns it has, with only those, and under the header's own names."""
    names = {spelled(name): name for name in header}

    def present(wanted: Sequence[str]) -> tuple[str, ...]:
        return tuple(names[one] for one in wanted if one in names)

    for platform in PLATFORMS:
        photos, keys = present(platform.photos), present(platform.keys)
        if photos and keys and (present(platform.signs) or not platform.signs):
            # A feed in XML has a field only while some item fills it, so the others keep their places.
            return replace(platform, photos=tuple(names.get(one, one) for one in platform.photos), keys=keys)
    return None
