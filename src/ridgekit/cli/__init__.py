"""The command line. Only click is imported up front, so that `--help` is instant."""

import gc
import io
import os
import signal
import sys
import warnings

import click

from ridgekit.cli.commands import ridgekit
from ridgekit.errors import RidgekitError, RidgekitWarning

SIGNALLED = 128
INTERRUPTED, PIPE_CLOSED = 130, 141
OBJECTS_PER_COLLECTION = 50_000


def main() -> None:
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        """Leaving by an exception, not at once, lets a half-written file be removed."""
        received.append(number)
        # polars raises an interrupt of its own, so this one may land in a generator that is being closed.
        sys.unraisablehook = lambda _: None
        raise KeyboardInterrupt

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows gives redirected output a code page, which lacks α and most of the world's names.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, stop)
    # Searching the libraries for garbage, as they load and again at exit, takes a sixth of a short run.
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    try:
        sys.exit(run(sys.argv[1:]))
    finally:
        gc.freeze()
        # A library may have turned the interrupt into another error.
        if received:
            sys.exit(SIGNALLED + received[0])


def run(arguments: list[str]) -> int:
    """The exit status. A user's mistake is one line on standard error."""
    try:
        with warnings.catch_warnings(), ridgekit.make_context("ridgekit", arguments) as context:
            warnings.simplefilter("default", RidgekitWarning)
            warnings.showwarning = _print_warning
            ridgekit.invoke(context)
        sys.stdout.flush()
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        return _failed(f"{error.format_message()} See --help.", error.exit_code)
    except RidgekitError as error:
        return _failed(str(error))
    except BrokenPipeError:
        # Python flushes standard output once more on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        return _failed(
            f"{error.filename!r}: {error.strerror}" if error.filename else str(error.strerror or error)
        )
    except MemoryError:
        return _failed("out of memory; set --memory to what this machine can spare")
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0


def _print_warning(message: Warning | str, *_where: object, **_stream: object) -> None:
    from ridgekit.cli.outputs import print_notices

    print_notices([str(message)])


def _failed(message: str, status: int = 1) -> int:
    from ridgekit.report.wording import printable

    click.echo(f"ridgekit: error: {printable(message, None)}", err=True)
    return status
