"""Indexing each kind of source and each image format, small and large, through each interface."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pillow_heif
import requests

import btc_dask
from benchmarks import interfaces, unseen
from benchmarks.bucket import bucket, upload
from benchmarks.harness import fresh, parser, timed
from benchmarks.interfaces import Case
from benchmarks.peers import decoding_seconds
from btc_dask.recipes.registry import newest
from tests.servers import web_server

#: How many files, and their least and greatest sides.
_PICTURES = {"small": (1000, (240, 640)), "large": (100, (1400, 2400))}
_MOST_FROM_THE_WEB = 1000

pillow_heif.register_heif_opener()


def indexing(
    name: str, source: object, work: Path, rival: str, seconds: Callable[[], float], **options: object
) -> Case:
    path, flags = work / "index", [f"--{key}={value}" for key, value in options.items()]
    call = partial(btc_dask.build_index, source, path, **options)
    return Case(name, ["index", source, path, *flags], call, rival, seconds, lambda: fresh(path))


def _serve(folder: Path, urls: multiprocessing.Queue) -> None:
    with web_server(folder) as server:
        urls.put(server.url)
        signal.pause()


@contextmanager
def served(folder: Path) -> Iterator[str]:
    """By another process, which shares no interpreter lock with the threads under test."""
    urls = multiprocessing.Queue()
    (server := multiprocessing.Process(target=_serve, args=(folder, urls), daemon=True)).start()
    yield urls.get()
    server.kill()


def source_cases(data: Path, work: Path, images: int) -> Iterator[Case]:
    folder = unseen.photos(data, work, images)
    files, sources, items = sorted(folder.rglob("*.jpg")), unseen.as_sources(folder), unseen.items_of(folder)
    decoding = work, "Pillow's decode", partial(decoding_seconds, files, newest().max_side)
    for name, source in sources.items():
        yield indexing(name, source, *decoding)
    items.drop(columns="path").to_csv(work / "feed.csv", index=False)
    yield indexing("folder and feed", folder, *decoding, metadata=work / "feed.csv")
    upload(folder, files, f"loose-{images}")
    yield indexing("loose on MinIO", f"s3://shop/loose-{images}", *decoding)
    upload(sources["tar shards"], list(sources["tar shards"].iterdir()), f"tars-{images}")
    yield indexing("tar shards on MinIO", f"s3://shop/tars-{images}", *decoding)
    with served(folder) as url, ThreadPoolExecutor(16) as pool:
        urls = [f"{url}/{file.relative_to(folder)}" for file in files[:_MOST_FROM_THE_WEB]]
        (work / "urls.csv").write_text("\n".join(["path", *urls]))
        downloading = "requests on 16 threads", lambda: timed(lambda: list(pool.map(requests.get, urls)))
        yield indexing(f"{len(urls):,} web URLs", work / "urls.csv", work, *downloading)


def format_cases(data: Path, work: Path, recipe: str, count: int, sides: tuple[int, int]) -> Iterator[Case]:
    side = newest(recipe).max_side
    for name in unseen.FORMATS:
        folder = unseen.in_format(data, work, name, count, sides)
        seconds = partial(decoding_seconds, sorted(folder.iterdir()), side)
        yield indexing(name, folder, work, "Pillow's decode", seconds, recipe=recipe)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sizes", type=int, nargs="*", default=[500, 10_000], help="of the sources")
    arguments.add_argument("--recipes", nargs="*", default=["product"], help="for the formats")
    options, results = arguments.parse_args(), []
    data, work = options.data, options.work
    with bucket(work), interfaces.cluster() as client:
        interfaces.warm_up(source_cases(data, work, 100), client)
        for images in options.sizes:
            results += interfaces.compare(f"{images:,} images", source_cases(data, work, images), client)
        for recipe in options.recipes:
            interfaces.warm_up(format_cases(data, work, recipe, 5, (1100, 1200)), client)
            for size, pictures in _PICTURES.items():
                cases = format_cases(data, work, recipe, *pictures)
                results += interfaces.compare(f"{recipe}, {size} pictures", cases, client)
    interfaces.report_gaps(results)


if __name__ == "__main__":
    main()
