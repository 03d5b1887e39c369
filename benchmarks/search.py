"""One warm query through `Index.search`, beside FAISS's flat scans of the same matrix."""

import faiss
import numpy as np

import btc_dask
from benchmarks import inputs
from benchmarks.harness import CORES, median_ms, parser, report
from btc_dask.cli.runtime import running

TOP = 20


def faiss_ms(matrix: np.ndarray, metric: int, queries: list[np.ndarray]) -> float:
    """At its best thread count."""
    index = (
        faiss.IndexFlatL2(matrix.shape[1])
        if metric == faiss.METRIC_L2
        else faiss.IndexFlat(matrix.shape[1], metric)
    )
    index.add(matrix)
    times = []
    for threads in sorted({1, 2, CORES}):
        faiss.omp_set_num_threads(threads)
        times.append(median_ms(lambda query: index.search(query[None], TOP), queries))
    return min(times)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, default=1_000_000)
    options = arguments.parse_args()
    photos = sorted((options.data / "corel1k").glob("*/*.jpg"))[::25]  # Decoding one is part of our time.
    for noise in (False, True):
        index = btc_dask.open_index(inputs.large_index(options.data, options.work, options.rows, noise=noise))

        def search_ms(searched: btc_dask.Index) -> float:
            return median_ms(lambda photo: searched.search(photo, top=TOP), photos)

        ours = {"threads, persisted": search_ms(index.persist()), "threads, from disk": search_ms(index)}
        with running(None, CORES):
            ours |= {"Client, persisted": search_ms(index.persist()), "Client, from disk": search_ms(index)}
        matrix = index.features.compute()
        l2 = faiss_ms(matrix, faiss.METRIC_L2, list(matrix[:20]))
        canberra = faiss_ms(matrix, faiss.METRIC_Canberra, list(matrix[:3]))
        report(
            f"{len(index):,} {'random' if noise else 'photo-like'} rows; "
            f"FAISS L2 {l2:.0f} ms, Canberra {canberra:.0f} ms",
            [
                {
                    "case": case,
                    "ms": round(ms, 1),
                    "of L2's time": round(ms / l2, 2),
                    "times Canberra's speed": round(canberra / ms, 1),
                }
                for case, ms in ours.items()
            ],
        )


if __name__ == "__main__":
    main()
