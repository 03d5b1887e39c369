"""Warm searches through `Index.search`, beside FAISS's flat scans of the same matrix."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faiss
import numpy as np

import btc_dask
from benchmarks import inputs, shop
from benchmarks.harness import CORES, command, fresh, median_ms, parser, report, timed
from benchmarks.interfaces import LIBRARIES, import_libraries
from btc_dask.cli.runtime import running

TOP = 20
FILTERS = ["type!=Booties", "type=Tshirts", "price<190", "type in Heels,Flats,Tops,Tshirts,Sandals"]


def faiss_ms(index: faiss.Index, queries: list[np.ndarray]) -> float:
    """At its best thread count."""
    times = []
    for threads in sorted({1, 2, CORES}):
        faiss.omp_set_num_threads(threads)
        times.append(median_ms(lambda query: index.search(query[None], TOP), queries))
    return min(times)


def filled(index: faiss.Index, matrix: np.ndarray) -> faiss.Index:
    index.train(matrix[:10_000])
    index.add(matrix)
    return index


def on_each_interface(index: btc_dask.Index, measure: Callable[[btc_dask.Index], float]) -> dict[str, float]:
    ours = {"threads, persisted": measure(index.persist()), "threads, from disk": measure(index)}
    with running(None, CORES):
        return ours | {"Client, persisted": measure(index.persist()), "Client, from disk": measure(index)}


def one_query(title: str, index: btc_dask.Index, photos: list[Path]) -> None:
    """Decoding the photo is part of our time."""
    times = on_each_interface(index, lambda held: median_ms(lambda photo: held.search(photo, TOP), photos))
    matrix = index.features.compute()
    bins, queries = matrix.shape[1], list(matrix[:20])
    times["FAISS L2"] = l2 = faiss_ms(filled(faiss.IndexFlatL2(bins), matrix), queries)
    times["FAISS 8-bit L2"] = faiss_ms(
        filled(faiss.IndexScalarQuantizer(bins, faiss.ScalarQuantizer.QT_8bit), matrix), queries
    )
    if not index.recipe.is_product:
        times["FAISS Canberra"] = faiss_ms(
            filled(faiss.IndexFlat(bins, faiss.METRIC_Canberra), matrix), queries[:3]
        )
    words = np.ones(matrix.size // 8, np.uint64)
    times["reading the bytes, on one core"] = median_ms(lambda _: words.max(), range(9))
    with ThreadPoolExecutor(CORES) as pool:
        shares = np.array_split(words, CORES)
        times["reading the bytes, on all"] = median_ms(lambda _: list(pool.map(np.max, shares)), range(9))
    rows = [
        {"case": case, "ms": round(ms, 1), "of FAISS L2": round(ms / l2, 2)} for case, ms in times.items()
    ]
    report(f"One query on {len(index):,} {title} rows", rows)


def filtered(index: btc_dask.Index, photos: list[Path]) -> None:
    """The cases take turns, so that the machine's noise falls on them alike."""
    held, cases = index.persist(), [None, *FILTERS]
    times = [
        [timed(lambda where=where, photo=photo: held.search(photo, TOP, where=where)) for where in cases]
        for photo in photos
    ]
    medians = np.median(times, axis=0)
    rows = [
        {
            "filter": where,
            "first ms": round(1000 * first),
            "ms": round(1000 * one, 1),
            "of unfiltered": round(one / medians[0], 2),
        }
        for where, first, one in zip(cases, times[0], medians.tolist(), strict=True)
    ]
    report("Filtered, on threads", rows)


def many_queries(index: btc_dask.Index) -> None:
    """FAISS's L1 scan takes a tenth of the queries, and its time is multiplied."""
    ids, step = index.items["id"].compute(), len(index) // 1000
    times = on_each_interface(
        index, lambda held: median_ms(lambda _: held.search(ids=ids[::step], top=TOP), [0]) / 1000
    )
    matrix = index.features.compute()
    faiss.omp_set_num_threads(CORES)
    for name, metric, share in (("L2", faiss.METRIC_L2, 1), ("L1", faiss.METRIC_L1, 10)):
        flat = filled(faiss.IndexFlat(matrix.shape[1], metric), matrix)
        times[f"FAISS {name}"] = share * timed(
            lambda flat=flat, share=share: flat.search(matrix[:: step * share], TOP)
        )
    rows = [
        {"case": case, "s": round(one, 1), "of FAISS L1": round(one / times["FAISS L1"], 3)}
        for case, one in times.items()
    ]
    report(f"1,000 queries at once, {index.recipe.recipe}", rows)


def cold(data: Path, work: Path, photo: Path) -> None:
    command("index", data / "catalog/items.csv", path := fresh(work / "index"))
    cases = {
        f"import {LIBRARIES}": import_libraries,
        "search IMAGE": lambda: command("search", path, photo),
        "search --id": lambda: command("search", path, "--id", 1636),
    }
    times = np.median([list(map(timed, cases.values())) for _ in range(7)], axis=0).tolist()
    rows = [
        {"case": case, "s": round(one, 2), "ratio": round(one / times[0], 2)}
        for case, one in zip(cases, times, strict=True)
    ]
    report("A new process, on 1,359 items", rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1_000_000)
    arguments.add_argument("--cases", nargs="+", default=["cold", "one", "filtered", "many", "papers"])
    options = arguments.parse_args()
    data, work, photos = (
        options.data,
        options.work,
        sorted((options.data / "catalog/images").glob("*.jpg"))[::34],
    )
    index = btc_dask.open_index(shop.index(data, work, options.rows))
    if "cold" in options.cases:
        cold(data, work, photos[0])
    if "one" in options.cases:
        one_query("product", index, photos)
    if "filtered" in options.cases:
        filtered(index, photos)
    if "many" in options.cases:
        many_queries(index)
    for noise in (False, True) if "papers" in options.cases else ():
        index = btc_dask.open_index(inputs.large_index(data, work, options.rows, noise=noise))
        one_query(
            "random edbtc" if noise else "edbtc", index, sorted((data / "corel1k").glob("*/*.jpg"))[::25]
        )


if __name__ == "__main__":
    main()
