"""The command line: arguments, printing and exit codes. It loads no solver until a command runs."""

import gc
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from ivbits.cli.commands import program
from ivbits.cli.console import as_option, complain, prepare_streams
from ivbits.errors import InputError

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run one command. Exit with 0 for any result, 2 for bad input, 130 on Ctrl-C and 1 for any other failure."""
    prepare_streams()
    # Searching the libraries' objects for garbage as they load would slow a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        program.main(arguments or ["--help"], "ivbits", standalone_mode=False, obj=arguments)
    except click.ClickException as error:
        complain(error.format_message())
        sys.exit(2)
    except InputError as error:
        complain(error.spelled(as_option))
        sys.exit(2)
    except OSError as error:
        complain(str(error))
        sys.exit(1)
    except click.Abort:
        sys.exit(130)
    sys.exit(0)
