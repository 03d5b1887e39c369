"""The `tune` command beside `evaluate`."""

from benchmarks.harness import command, fresh, parser, report


def main() -> None:
    options = parser(__doc__).parse_args()
    corel = fresh(options.work / "index")
    command("index", options.data / "corel1k", corel, "--recipe=edbtc")
    best = {
        name: min(command(name, corel, "--label", "folder").seconds for _ in range(3))
        for name in ("evaluate", "tune")
    }
    rows = [
        {"command": name, "seconds": round(one, 2), "of evaluate": round(one / best["evaluate"], 2)}
        for name, one in best.items()
    ]
    report("Corel-1000, whole commands with default options", rows)


if __name__ == "__main__":
    main()
