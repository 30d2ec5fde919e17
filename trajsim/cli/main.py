"""The commands, and how their errors reach the user."""

import io
import sys
import traceback
from bdb import BdbQuit
from typing import Any

import typer
from typer.core import TyperGroup

from trajsim import __version__
from trajsim._util.errors import InputError, exit_as_error, printable
from trajsim.cli import (
    compare,
    data,
    evaluate,
    export,
    forecast,
    leaderboard,
    play,
    realism,
    stress,
    train,
)


class Commands(TyperGroup):
    """The command group. It keeps users' code from choosing a command's exit status."""

    def invoke(self, ctx: Any) -> Any:
        with exit_as_error():
            return super().invoke(ctx)


app = typer.Typer(
    cls=Commands,
    help=f"trajsim {__version__}: planners, policies and forecasters among real traffic.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(evaluate.evaluate)
app.command()(play.play)
app.command()(compare.compare)
app.command("report")(compare.write_report)
app.command()(stress.stress)
app.command()(realism.realism)
app.command()(forecast.forecast)
app.command()(forecast.plot)
app.command()(export.export)
app.command()(leaderboard.leaderboard)
app.command()(leaderboard.study)
app.command()(forecast.table)
app.add_typer(train.app, name="train")
app.add_typer(data.app, name="data")


def main() -> None:
    """Run the command line. Exits with 2 on bad input, 3 on a crash and 130 if interrupted."""
    if "" not in sys.path:
        sys.path.append("")  # so that `module:Name` finds modules in the current folder
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # names from users' files may be in any script
    try:
        app(prog_name="trajsim")
    except (InputError, OSError) as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(2)
    except (BdbQuit, KeyboardInterrupt):
        sys.exit(130)
    except SystemExit:
        raise
    except BaseException:
        print(printable(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(3)  # Python's own 1 would pass for a failed gate
