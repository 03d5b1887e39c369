"""Click's flags, made from the options that the library declares."""

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
lazy from dask.utils import parse_bytes

from btc_dask.options import Option


class Command(click.Command):
    """Click keeps only the last value of a repeated flag. This refuses to lose the others."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        written, rest = list(args), super().parse_args(ctx, args)
        # Parsed again, with twins that keep every value.
        twins = {one: copy.copy(one) for one in self.get_params(ctx)}
        single = [one for one in twins if isinstance(one, click.Option) and not (one.multiple or one.count)]
        for flag in single:
            twins[flag].multiple = True
        parser = click.Command(self.name, params=list(twins.values()), add_help_option=False).make_parser(ctx)
        given = parser.parse_args(written)[0]
        for flag in single:
            values = given.get(flag.name or "", [])
            for other in values[1:]:
                if flag.type_cast_value(ctx, other) != flag.type_cast_value(ctx, values[0]):
                    ctx.fail(f'{flag.opts[0]} takes one value, but was given "{values[0]}" and "{other}"')
        return rest


class Group(click.Group):
    command_class = Command


def flags[F: Callable[..., Any]](options: Iterable[Option]) -> Callable[[F], F]:
    """A flag that is not given is None, so the library can tell it from one that was named."""
    decorators = [_flag(option) for option in options]

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _flag[F: Callable[..., Any]](option: Option) -> Callable[[F], F]:
    if option.kind is bool:
        return click.option(option.flag, is_flag=True, default=None, help=option.help)
    choices = f" One of {', '.join(map(str, option.choices))}." if option.choices else ""
    repeats = option.repeatable or option.kind is dict
    default = "" if option.default in (None, ()) else f"  [default: {option.default}]"
    return click.option(
        option.flag,
        multiple=repeats,
        callback=(lambda _, __, values: _together(option, values)) if repeats else None,
        type=str if option.kind is dict else option.kind,
        metavar=option.metavar or ("N" if option.kind is int else "NAME"),
        help=option.help + choices + " May be repeated." * repeats + default,
    )


def _together(option: Option, values: Sequence[Any]) -> Any:
    """What a repeated flag's keyword would be given."""
    if not values:
        return None
    return values if option.repeatable else ",".join(dict.fromkeys(one.rstrip(", ") for one in values))


def text_flag[F: Callable[..., Any]](
    flag: str, metavar: str, help: str, *names: str, **rules: Any
) -> Callable[[F], F]:
    return click.option(flag, *names, metavar=metavar, help=help, **rules)


def repeated_flag[F: Callable[..., Any]](flag: str, metavar: str, help: str, *names: str) -> Callable[[F], F]:
    return text_flag(flag, metavar, f"{help} May be repeated.", *names, multiple=True)


as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
scheduler = text_flag("--scheduler", "ADDRESS", "Run on this Dask scheduler.  [env: DASK_SCHEDULER_ADDRESS]")
workers = click.option(
    "--workers",
    type=click.IntRange(0, 1024),
    metavar="N",
    help="Start a local cluster of N processes; 0 uses threads. With --scheduler, wait for N workers. "
    " [default: by the size of the job]",
)


def _size(text: str) -> int:
    if (size := parse_bytes(text)) < 10**9:
        raise ValueError(f"{text} is less than 1GB, the least that a job needs")
    return size


memory = click.option(
    "--memory",
    type=_size,
    metavar="SIZE",
    help="The memory for the command and its local cluster together, such as 8GiB.  [default: all there is]",
)


def computing[F: Callable[..., Any]](command: F) -> F:
    """The flags of every command that runs on Dask."""
    return scheduler(workers(memory(as_json(command))))
