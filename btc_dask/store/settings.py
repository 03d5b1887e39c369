"""How long versions stay. An index stores these options, and an update keeps them."""

from dataclasses import dataclass

from btc_dask.options import option


@dataclass(frozen=True)
class Retention:
    keep_snapshots: int = option(3, "Always keep this many snapshots.", low=1, metavar="N")
    keep_days: float = option(
        7.0, "Also keep those superseded within this many days.", low=0, high=36_500, metavar="DAYS"
    )
