"""The `btc-dask` process. Exit 0 is success, 1 a failed job and 2 a wrong call."""

import atexit
import gc
import os
import warnings
lazy import logging

lazy import click

from btc_dask.cli.ending import Ending, Outcome
lazy from btc_dask.cli import output
lazy from btc_dask.cli.commands import cli
lazy from btc_dask.errors import BtcDaskError, OptionError


def main() -> None:
    # Importing and compiling make many objects and little garbage. Collecting it is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    Ending().run(_command)


def _command() -> Outcome:
    """The imports are here, where Ctrl-C is already handled."""
    handler = logging.StreamHandler()
    handler.setFormatter(output.Warnings())
    logging.getLogger("btc_dask").addHandler(handler)
    logging.getLogger("PIL").addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", module="PIL")  # Odd metadata in good images.
    # For child processes: workers meet the same images, and Python's own warns of each worker that is killed.
    os.environ.setdefault("PYTHONWARNINGS", "ignore")
    try:
        return Outcome(cli.main(prog_name="btc-dask", standalone_mode=False) or 0)
    except SystemExit as error:  # How shell completion ends.
        return Outcome(int(error.code or 0))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return Outcome(2)
    except click.ClickException as error:
        return Outcome(error.exit_code, output.plain(error.format_message()))
    except BtcDaskError as error:
        return Outcome(2 if isinstance(error, OptionError) else 1, output.plain(error))
    except Exception as error:
        if not type(error).__module__.startswith("distributed."):
            raise
        return Outcome(1, output.plain(f"the Dask cluster failed the job: {type(error).__name__}: {error}"))
