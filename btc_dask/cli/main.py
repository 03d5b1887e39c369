"""The `btc-dask` process. Exit 0 is success, 1 a failed job and 2 a wrong call."""

import atexit
import gc
import logging
import os
import signal
import sys
import warnings
from typing import NoReturn

import click

from btc_dask.cli import output
from btc_dask.cli.commands import cli
from btc_dask.errors import BtcDaskError, OptionError


def _fail(message: object, code: int) -> NoReturn:
    click.echo(f"Error: {output.plain(message)}", err=True)
    sys.exit(code)


def main() -> None:
    # Importing and compiling make many objects and little garbage. Collecting it is a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    handler.setFormatter(output.Warnings())
    logging.getLogger("btc_dask").addHandler(handler)
    logging.getLogger("PIL").addHandler(logging.NullHandler())
    warnings.filterwarnings("ignore", module="PIL")  # Odd metadata in good images.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(cli.main(prog_name="btc-dask", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        click.echo("Error: interrupted", err=True)
        os._exit(1)  # A normal exit would wait for whatever the threads are doing.
    except BtcDaskError as error:
        _fail(error, 2 if isinstance(error, OptionError) else 1)
    except Exception as error:
        if not type(error).__module__.startswith("distributed."):
            raise  # A bug: the traceback is what a report needs.
        _fail(f"the Dask cluster failed the job: {type(error).__name__}: {error}", 1)
