"""The commands: each reads its arguments, calls the library and shows the result."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import click

import btc_dask
from btc_dask.cli import output
from btc_dask.cli.flags import Group, as_json, computing, flags, memory, repeated_flag, text_flag
from btc_dask.errors import BadIndexError
from btc_dask.indexing.settings import build_options
from btc_dask.options import options_of
from btc_dask.recipes.streams import STREAM_OPTIONS
from btc_dask.runtime.monitor import Monitor
from btc_dask.search.settings import (
    VERSION,
    DuplicateOptions,
    LabelOptions,
    NeighborOptions,
    RankOptions,
    TuneOptions,
)
from btc_dask.store.settings import Retention
lazy from btc_dask.cli.pod import address_of, lead, work
lazy from btc_dask.cli.runtime import Sizing, running

_label = text_flag(
    "--label", "COLUMN", "Items with the same value here are relevant to each other.", required=True
)
_labels = text_flag(
    "--labels",
    "TABLE",
    "Take that column from a table of ids or products, which may cover part of the index.",
)
_where = repeated_flag(
    "--where", "EXPR", 'Only items that meet this, like colour=Black, "price<50" or "type in A,B".'
)
_html = text_flag("--html", "FILE", "Also write a self-contained gallery page.")


def _running(options: dict[str, Any]) -> AbstractContextManager[Monitor]:
    return running(options.pop("scheduler"), options.pop("workers"), options.pop("memory"))


def _on_index(method: str, options: dict[str, Any]) -> Any:
    """Open the index where the flags say, and call a method of it with the other flags."""
    with _running(options) as monitor:
        index = btc_dask.open_index(options.pop("index"), options.pop("version"), monitor=monitor)
        return getattr(index, method)(**options)


def _show(result: Any, as_json: bool, for_people: Callable[[Any], None] | str) -> None:
    if as_json:
        output.print_json(result if isinstance(result, list) else dict(result))
    elif callable(for_people):
        for_people(result)
    else:
        click.echo(output.plain(for_people))


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="btc-dask")
def cli() -> None:
    """Find look-alike products among millions of photos, on plain CPUs.

    \b
      btc-dask index photos/ idx
      btc-dask search idx shoe.jpg --top 10

    Any path may be an fsspec URL, such as s3://shop/photos. Results go to stdout, progress to stderr.
    """


@cli.command("index")
@click.argument("source")
@click.argument("index")
@flags(build_options())
@computing
def index_command(source: str, index: str, as_json: bool, **options: Any) -> None:
    """Create an index, or bring one up to date.

    SOURCE is a folder, prefix or glob of images, of tar or zip shards, or of Parquet shards; a
    table with a "path" column; or an export of Shopify, WooCommerce, Magento or Google Merchant.
    INDEX is a new or empty folder, or an index.

    An update decodes only what is new or changed, and keeps the index's recipe, codebooks, weights,
    source options and retention. Images that cannot be read are skipped and listed.
    """
    with _running(options) as monitor:
        report = btc_dask.build_index(source, index, monitor=monitor, **options)
    output.warn_of_failures(report)
    _show(report, as_json, output.print_build)


@cli.command()
@click.argument("index")
@click.argument("images", nargs=-1, metavar="[IMAGE]...")
@repeated_flag("--id", "ID", "Search with an item of the index, and leave it out.", "ids")
@repeated_flag("--product", "KEY", "Search with all the photos of a product, and leave it out.")
@_where
@flags([*options_of(RankOptions).values(), VERSION])
@text_flag("--out", "FILE", "Write the results as .csv, .parquet, .json or .jsonl.")
@_html
@computing
def search(as_json: bool, **options: Any) -> None:
    """List the items that look most like each IMAGE.

    An IMAGE is a file, a folder or glob of them, a URL, or an .npz stream from `compress`.
    """
    hits = _on_index("search", options)
    if options["out"] and not as_json:
        click.echo(output.plain(f"Wrote {len(hits):,} results to {hits.attrs['out']}."))
    else:
        _show(hits.astype(object).where(hits.notna(), None).to_dict("records"), as_json, output.print_hits)


@cli.command()
@click.argument("index")
@click.argument("out")
@_where
@repeated_flag("--for", "EXPR", "List neighbours only for items that meet this.", "for_")
@flags([*options_of(NeighborOptions).values(), VERSION])
@computing
def neighbors(as_json: bool, **options: Any) -> None:
    """Write every item's nearest items: "similar products".

    OUT is a .parquet, .csv, .json or .jsonl file with the columns id, rank, neighbor and distance. It
    appears whole or not at all, and the same command resumes after an interruption. Exact work grows
    with the square of the items; --approximate about linearly.
    """
    _show(_on_index("write_neighbors", options), as_json, output.print_neighbors)


@cli.command()
@click.argument("index")
@click.argument("out")
@text_flag("--against", "SOURCE", "List the items that these other photos are copies of.")
@_where
@flags([*options_of(DuplicateOptions).values(), VERSION])
@_html
@computing
def duplicates(as_json: bool, **options: Any) -> None:
    """Write the groups of the same photo, each confirmed by its bytes or its pixels.

    OUT is a .parquet, .csv, .json or .jsonl file. Likely copies are read from the source again, and a later
    run onto the same OUT reads only what is new.
    """
    _show(_on_index("duplicates", options).attrs, as_json, output.print_duplicates)


@cli.command()
@click.argument("index")
@_label
@_labels
@flags([*options_of(LabelOptions).values(), VERSION])
@text_flag("--plot", "FILE", "Draw precision-recall curves for each part and for all.")
@computing
def evaluate(as_json: bool, **options: Any) -> None:
    """Measure precision and recall against labels.

    Each labelled item is a query. In a folder source, --label folder takes each folder as a class.
    """
    _show(_on_index("evaluate", options), as_json, output.print_evaluation)


@cli.command()
@click.argument("index")
@_label
@_labels
@flags([*options_of(TuneOptions).values(), VERSION])
@text_flag("--plot", "FILE", "Draw the swarm's convergence.")
@computing
def tune(as_json: bool, **options: Any) -> None:
    """Learn the parts' weights from labels, with PSO.

    The swarm learns from half of the queries, and is judged on the other half. --weights sets where
    it starts; a part given 0 there stays out.
    """
    _show(_on_index("tune", options), as_json, output.print_tuning)


@cli.command()
@click.argument("index")
@flags([VERSION])
@click.option("--failures", is_flag=True, help="List every failed image, not only the first few.")
@as_json
def info(index: str, version: int | None, failures: bool, as_json: bool) -> None:
    """Describe an index, its history and its failures."""
    summary = btc_dask.open_index(index, version).info(failures)
    _show(summary, as_json, output.print_summary)


@cli.command()
@click.argument("index")
@flags([VERSION])
@computing
def verify(as_json: bool, **options: Any) -> None:
    """Check every stored object against its checksum."""
    result = _on_index("verify", options)
    _show(result, as_json, output.print_verification)
    if not result.ok:
        raise BadIndexError(
            f"{len(result.problems):,} of {result.objects:,} objects are bad, first: {result.problems[0]}; "
            "use `rollback`, or rebuild with `index --retrain`"
        )


@cli.command()
@click.argument("index")
@click.argument("version", type=int)
@computing
def rollback(index: str, version: int, as_json: bool, **options: Any) -> None:
    """Make an earlier VERSION current again.

    The index is then held, so that the next nightly run cannot undo this: `index --release` frees it.
    """
    with _running(options) as monitor:
        restored = btc_dask.rollback(index, version, monitor=monitor)
    result = {"version": restored.version, "restored": version, "items": len(restored), "held": True}
    message = (
        f"Version {restored.version} restores version {version}. The index is held until `index --release`."
    )
    _show(result, as_json, message)


@cli.command()
@click.argument("index")
@flags(replace(option, default=None) for option in options_of(Retention).values())
@click.option("--dry-run", is_flag=True, help="Say what would go, and delete nothing.")
@as_json
def prune(index: str, as_json: bool, **options: Any) -> None:
    """Free storage: delete old versions and what killed jobs left.

    It needs no free space, and spares the files of running jobs. The --keep flags replace the index's own
    for this call alone.
    """
    _show(btc_dask.prune(index, **options), as_json, output.print_pruning)


@cli.command()
@click.argument("image")
@click.argument("out", metavar="OUT.npz")
@flags(STREAM_OPTIONS)
@text_flag("--like", "INDEX", "Take these settings from an index, so that the stream can be searched in it.")
@as_json
def compress(image: str, out: str, as_json: bool, **options: Any) -> None:
    """Compress an image to a BTC stream."""
    result = btc_dask.compress(image, out, **options)
    facts = f"{output.stream_facts(result)}, PSNR {result.psnr:.2f} dB; {result.bytes:,} bytes on disk"
    _show(result, as_json, facts)


@cli.command()
@click.argument("stream", metavar="IN.npz")
@click.argument("out", metavar="OUT.png")
@as_json
def decompress(stream: str, out: str, as_json: bool) -> None:
    """Turn a BTC stream back into a picture."""
    result = btc_dask.decompress(stream, out)
    _show(result, as_json, output.stream_facts(result))


@cli.command(context_settings={"allow_interspersed_args": False})
@click.option("--leader", required=True, metavar="HOST:PORT", help="Where pod 0 can be reached.")
@click.option(
    "--rank",
    required=True,
    type=click.IntRange(0),
    metavar="N",
    envvar="JOB_COMPLETION_INDEX",
    show_envvar=True,
    help="This pod's number.",
)
@click.option("--pods", required=True, type=click.IntRange(1), metavar="N", help="How many pods are workers.")
@click.option("--workers", default=1, type=click.IntRange(1, 1024), metavar="N", help="Processes in each.")
@memory
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def member(
    leader: str, rank: int, pods: int, workers: int, memory: int | None, command: tuple[str, ...]
) -> None:
    """Run a COMMAND on a cluster of pods that lasts as long.

    Every pod gets this same call. Pod 0 starts a scheduler and runs the command on it; the others are its
    workers. They admit only those with the same secret in BTC_DASK_CLUSTER_KEY, of 32 characters or more.
    A worker exits with 75 if pod 0 fails or never comes.
    """
    host, port = address_of(leader)
    # Read first, so that a wrong call does not wait for pods.
    context = click.get_current_context().find_root()
    name, _, arguments = cli.resolve_command(context, list(command))
    inner = cli.commands[name or ""]
    if "scheduler" not in (parameter.name for parameter in inner.params):
        raise click.UsageError(f"{name} does not run on a cluster; call it without `member`")
    parsed = inner.make_context(name, ["--scheduler", f"tls://127.0.0.1:{port}", *arguments], context)
    if rank:
        work(host, port, Sizing(workers, memory))
    else:
        lead(port, pods, lambda: parsed.command.invoke(parsed))
