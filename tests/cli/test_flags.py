"""No repeated flag is dropped, on any command."""

import click
import pytest
from click.testing import CliRunner

from btc_dask import OptionError
from btc_dask.cli.commands import cli
from btc_dask.cli.flags import flags
from btc_dask.options import Option

FLAGS = [
    pytest.param(command, flag, id=f"{name} {flag.opts[0]}")
    for name, command in cli.commands.items()
    for flag in command.params
    if isinstance(flag, click.Option) and not flag.is_flag
]


def values_for(flag):
    if "=" in (flag.metavar or ""):
        return "a=1", "b=2"
    return ("2GB", "3GB") if flag.metavar == "SIZE" else ("2", "3")


def parsed(command, flag, *values):
    """What the command would be given for the flag."""
    others = [one for one in command.params if one.required and one is not flag]
    call = [f"{one.opts[0]}=1" for one in others if isinstance(one, click.Option)]
    call += [word for value in values for word in (flag.opts[0], value)]
    call += ["1" for one in others if isinstance(one, click.Argument)]
    return command.make_context(command.name, call).params[flag.name]


@pytest.mark.parametrize(("command", "flag"), FLAGS)
def test_two_values_are_both_kept_or_refused(command, flag):
    first, second = values_for(flag)
    if "May be repeated" in flag.help:
        assert parsed(command, flag, first, second) in [(first, second), f"{first},{second}"]
        return
    with pytest.raises(click.UsageError, match=f'{flag.opts[0]} .*"{first}" and "{second}"'):
        parsed(command, flag, first, first, second)
    assert parsed(command, flag, first, first) == parsed(command, flag, first)


@pytest.fixture
def later():
    """A command that is yet to be written."""
    group = type(cli)()

    @group.command()
    @click.option("--size", "-s", type=int, default=1)
    @click.option("--fast/--slow")
    @click.option("--quiet", is_flag=True)
    @flags([Option("side", int, "", default=(), repeatable=True)])
    def later(**options):
        click.echo(sorted(options.items()))

    return lambda call: CliRunner().invoke(group, ["later", *call.split()])


def test_a_new_command_needs_no_care(later):
    assert later("").output == "[('fast', False), ('quiet', False), ('side', None), ('size', 1)]\n"
    kept = later("-s 2 --size=02 --quiet --quiet --fast --fast --side 4 --side 5")
    assert kept.output == "[('fast', True), ('quiet', True), ('side', (4, 5)), ('size', 2)]\n"
    assert [later(call).exit_code for call in ("-s 2 --size=3", "--fast --slow")] == [2, 2]


def test_pairs_merge_unless_a_name_comes_twice(shop_index):
    def evaluated(*weights):
        call = ["evaluate", shop_index.index, "--label=folder", *(f"--weights={one}" for one in weights)]
        return CliRunner().invoke(cli, call, catch_exceptions=False).output

    assert evaluated("bhf=2,", "chf_min=0", "bhf=2") == evaluated("bhf=2,chf_min=0") != evaluated("bhf=2")
    with pytest.raises(OptionError, match='--weights names "BHF" twice, as 2 and 3'):
        evaluated("bhf=2", "BHF=3")


def test_a_repeatable_keyword_takes_one_value_or_a_list():
    option = Option("side", int, "", low=1, repeatable=True)
    assert [option.check(given) for given in (4, [4, 5], range(4, 5), [])] == [(4,), (4, 5), (4,), ()]
    with pytest.raises(OptionError, match="--side must be at least 1, not 0"):
        option.check([4, 0])
