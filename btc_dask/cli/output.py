"""Results for people and for programs. An id or a title is printed as text, never as markup."""

import json
import logging
import math
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import click
lazy from dask.utils import format_bytes
lazy from tabulate import tabulate

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WIDEST_CELL = 60
_MOST_CLASSES = 40
_MANY_COLUMNS, _FEW_COLUMNS = 30, 6


def plain(text: object) -> str:
    """On one line, and unable to steer a terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


class Warnings(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"Warning: {plain(record.getMessage())}"


def print_json(value: Any) -> None:
    """One line, which log collectors keep together, unless a person is looking."""
    click.echo(
        json.dumps(_finite(value), indent=1 if sys.stdout.isatty() else None, default=str, allow_nan=False)
    )


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(one) for key, one in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_finite(one) for one in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(rows: Iterable[Mapping[str, Any]], whole: Iterable[str] = ("id",)) -> None:
    """Long cells are cut short, but for those in the `whole` columns."""
    if records := list(rows):
        names = list(dict.fromkeys(name for record in records for name in record))
        cells = [[_cell(name, record.get(name), name in whole) for name in names] for record in records]
        numeric = (any(type(record.get(name)) in (int, float) for record in records) for name in names)
        sides = ["right" if is_numeric else "left" for is_numeric in numeric]
        click.echo(tabulate(cells, list(map(plain, names)), "plain", disable_numparse=True, colalign=sides))


def _cell(name: str, value: Any, whole: bool) -> str:
    if isinstance(value, float) and name in {"distance", "precision", "recall"}:
        return f"{value:.4f}"
    text = "" if value is None else plain(_finite(value) if isinstance(value, Collection) else value)
    return text if whole or len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…"


def pairs(values: Mapping[str, Any], separator: str = ", ") -> str:
    return separator.join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
    )


def print_build(report: Any) -> None:
    counts = ", ".join(
        f"{report[name]:,} {name}" for name in ("added", "changed", "removed", "unchanged", "failed")
    )
    if report.platform:
        products = f", with {report.products:,} product(s)" if report.products else " as the feed"
        click.echo(f"Read a {report.platform} export{products}.")
    if report.dry_run:
        click.echo(f"Dry run: {report.items:,} items ({counts}). Nothing was published.")
    else:
        outcome = "Published version" if report.published else "No change; still version"
        click.echo(
            f"{outcome} {report.version}: {report.items:,} items ({counts}) in {report.seconds:.1f} s."
        )
    if report.ignored:
        click.echo(f"Passed over {report.ignored:,} file(s) that are no images.")
    if report.without_photo:
        things = "product(s)" if report.products else "row(s)"
        click.echo(f"Passed over {report.without_photo:,} {things} with no photo.")


def warn_of_failures(report: Any) -> None:
    for failure in report.failures:
        click.echo(plain(f"Skipped {failure['id']}: {failure['reason']}"), err=True)
    if report.failures and (more := report.failed - len(report.failures)):
        click.echo(f"... and {more:,} more; `btc-dask info --failures` lists them all.", err=True)


def print_duplicates(counts: dict[str, Any]) -> None:
    groups, items = counts["groups"], counts["items"]
    if "photos" in counts:
        click.echo(
            f"{groups:,} of {counts['photos']:,} photo(s) are in the index already, as {items:,} item(s)."
        )
        if undecided := counts["undecided"]:
            some = plain(", ".join(undecided[:5]))
            click.echo(f"{len(undecided):,} could not be decided, such as {some}; --json lists them all.")
    else:
        click.echo(f"Found {groups:,} group(s), with {items:,} items.")


def print_hits(hits: list[dict[str, Any]]) -> None:
    """An export has dozens of columns, which no terminal can show."""
    names = [name for name in (hits[0] if hits else ()) if name != "query"]
    more = len(names)
    if len(names) > _MANY_COLUMNS:
        names = [name for name in names if any(hit[name] is not None for hit in hits)][:_FEW_COLUMNS]
    starts = [at for at, hit in enumerate(hits) if hit["rank"] == 1]
    for start, stop in zip(starts, [*starts[1:], None], strict=False):
        click.echo(("\n" if start else "") + plain(f"Query: {hits[start]['query']}"))
        print_table({name: hit[name] for name in names} for hit in hits[start:stop])
    if more := more - len(names):
        click.echo(f"... and {more:,} more columns, which --json and --out give.")
    if not hits:
        click.echo("Nothing was found.")


def print_neighbors(report: Any) -> None:
    written = f"{report.rows:,} neighbours of {report.queries:,} items"
    click.echo(plain(f"Wrote {written} to {report.out} in {report.seconds:.1f} s."))
    if report.approximate:
        click.echo(f"Recall on a sample: {report.recall:.3f}.")


def print_evaluation(result: Any) -> None:
    print_table(result.classes[:_MOST_CLASSES])
    if (more := len(result.classes) - _MOST_CLASSES) > 0:
        click.echo(f"... and {more:,} more classes, which --json lists.")
    protocol = "counted among its results" if result.include_query else "left out"
    click.echo(f"\nPrecision at {result.top}: {result.precision:.4f}   Recall (ARR): {result.recall:.4f}")
    click.echo(f"{result.queries:,} queries, each {protocol}; {result.distance} with {pairs(result.weights)}")


def print_tuning(result: Any) -> None:
    click.echo(f"Best: --distance {result.distance} --weights {pairs(result.weights, ',')}")
    for queries, kind, before, after in (
        (result.held_out_queries, "held-out", result.before, result.after),
        (result.training_queries, "training", result.training_before, result.training_after),
    ):
        click.echo(f"Precision at {result.top} on {queries:,} {kind} queries: {before:.4f} -> {after:.4f}")
    if len(result.history) > 1:
        spread = ", ".join(f"{name} {value:.4f}" for name, value in result.spread.items())
        click.echo(f"Training precision over {len(result.history)} runs: {spread}")
    if result.applied:
        click.echo(f"Published as version {result.version}.")
    else:
        click.echo(
            f"Not published: {result.objection}." if result.objection else "Pass --apply to publish them."
        )


def print_summary(summary: Any) -> None:
    held = "; held after a rollback (`index --release` updates it)" if summary.held else ""
    kinds = summary.columns | {
        name: f"{summary.columns[name]}, in {one}" for name, one in summary.currencies.items()
    }
    facts = {
        "Version": f"{summary.version}, from {summary.created}{held}",
        "Items": f"{summary.items:,}, and {summary.failed:,} failed",
        "Source": " ".join([summary.source, pairs(summary.source_options)]).strip(),
        "Recipe": f"{pairs(summary.settings)}; revision {summary.revision}",
        "Ranking": f"{summary.distance} with {pairs(summary.weights)}",
        "Columns": ", ".join(f"{name} ({kind})" for name, kind in kinds.items()) or "none",
        **({"Products": f"by {summary.product_column}"} if summary.product_column else {}),
        "Features": summary.features,
        "Table": summary.table,
    }
    for name, fact in facts.items():
        click.echo(f"{name:9} {plain(fact)}")
    click.echo()
    for_people = ({**one, "action": one["action"] + " (expired)" * one["expired"]} for one in summary.history)
    print_table({name: value for name, value in one.items() if name != "expired"} for one in for_people)
    if failures := summary.failures:
        click.echo(f"\nFailures ({len(failures):,} of {summary.failed:,}):")
        print_table(failures, whole=("id", "reason"))


def print_verification(result: Any) -> None:
    for problem in result.problems:
        click.echo(plain(problem))
    if result.ok:
        click.echo(f"Version {result.version} is whole: {result.objects:,} objects checked.")


def print_pruning(report: Any) -> None:
    freed = f"{report.files:,} file(s), {format_bytes(report.bytes)}"
    verb, expired = ("Would delete", "would expire") if report.dry_run else ("Deleted", "expired")
    click.echo(f"{verb} {freed}; {report.expired:,} version(s) {expired}.")
    if report.running:
        click.echo(f"Left the files of {report.running:,} running job(s).")


def stream_facts(result: Any) -> str:
    blocks = f"{result.block_size}x{result.block_size} blocks"
    rate = f"{result.bits_per_pixel:.3f} bits per pixel"
    return f"{result.width}x{result.height}, {result.encoder} in {blocks}: {rate}"
