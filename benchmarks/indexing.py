"""The whole `index` command, beside Pillow doing nothing but decode the same files on the same cores."""

from benchmarks import inputs
from benchmarks.harness import CORES, command, fresh, parser, report
from benchmarks.peers import decoding_seconds
from btc_dask.codec.settings import BLOCK_SIZES, DIFFUSION_KERNELS, ENCODERS

MAIN = [*(f"--recipe {name}" for name in ENCODERS), f"--recipe edbtc --workers {CORES}"]
EVERY = [
    *(f"--recipe {name} --block-size {size}" for name in ENCODERS for size in BLOCK_SIZES),
    *(f"--recipe edbtc --kernel {name}" for name in list(DIFFUSION_KERNELS)[1:]),
    "--recipe edbtc --kernel stevenson --block-size 32",
    "--recipe bacobtc --colony-passes 1",
]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--images", type=int, default=100_000)
    arguments.add_argument("--every", action="store_true", help="every encoder, block size and kernel")
    arguments.add_argument("--case", action="append", help='flags to time, such as --case="--recipe btc"')
    options = arguments.parse_args()
    folder = inputs.photos(options.data, options.work, options.images)
    paths, rows = sorted(folder.glob("*/*.jpg")), []
    some = paths[:20_000]  # Few enough to stay in memory, so that the limit never waits for the disk.
    bare = min(decoding_seconds(some) for _ in range(3)) * len(paths) / len(some)
    for case in options.case or (EVERY if options.every else MAIN):
        command(
            "index", folder / "0000", fresh(options.work / "index"), "--limit", 8, *case.split()
        )  # Compiles.
        seconds = command("index", folder, fresh(options.work / "index"), *case.split()).seconds
        rate = {"images/s": round(len(paths) / seconds), "of Pillow's rate": f"{bare / seconds:.0%}"}
        rows.append({"flags": case, "seconds": round(seconds, 1), **rate})
    report(f"{len(paths):,} JPEGs; Pillow alone: {bare:.1f} s, {len(paths) / bare:,.0f} images/s", rows)


if __name__ == "__main__":
    main()
