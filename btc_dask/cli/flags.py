"""Click's flags, made from the options that the library declares."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import click

from btc_dask.options import Option

F = TypeVar("F", bound=Callable[..., Any])


def flags(options: Iterable[Option]) -> Callable[[F], F]:
    """A flag that is not given is None, so the library can tell it from one that was named."""
    decorators = [_flag(option) for option in options]

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _flag(option: Option) -> Callable[[F], F]:
    if option.kind is bool:
        return click.option(option.flag, is_flag=True, default=None, help=option.help)
    choices = f" One of {', '.join(map(str, option.choices))}." if option.choices else ""
    return click.option(
        option.flag,
        type=str if option.kind is dict else option.kind,
        metavar=option.metavar or ("N" if option.kind is int else "NAME"),
        help=option.help + choices + ("" if option.default is None else f"  [default: {option.default}]"),
    )


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Run on this Dask scheduler.  [env: DASK_SCHEDULER_ADDRESS]",
)
workers = click.option(
    "--workers",
    type=click.IntRange(0, 1024),
    metavar="N",
    help="Start a local cluster of N processes; 0 uses threads. With --scheduler, wait for N workers. "
    " [default: by the size of the job]",
)


def _size(text: str) -> int:
    from dask.utils import parse_bytes

    if (size := parse_bytes(text)) < 10**9:
        raise ValueError(f"{text} is less than 1GB, the least that a job needs")
    return size


memory = click.option(
    "--memory",
    type=_size,
    metavar="SIZE",
    help="The memory for the command and its local cluster together, such as 8GiB.  [default: all there is]",
)


def computing(command: F) -> F:
    """The flags of every command that runs on Dask."""
    return scheduler(workers(memory(as_json(command))))
