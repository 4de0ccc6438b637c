"""The `workbench` command. Each command's body is in its own layer, and loads only when it is run."""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"tile-workbench {version('tile-workbench')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """See how GPU kernels address memory, and run them with or without a GPU."""


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Option("--folder", "--notebook-dir", help="Where your copies of the notebooks live.")
    ] = Path("workbench-notebooks"),
) -> None:
    """Open the notebooks in JupyterLab. Other flags, such as --port or --no-browser, go to JupyterLab."""
    from workbench.views.lab import open_lab

    open_lab(folder, context.args)


@app.command()
def doctor() -> None:
    """Say what will run where, and how to mend what will not."""
    from workbench.runtime.doctor import report

    raise typer.Exit(0 if report() else 1)


bench = typer.Typer(help="Race our work against its peers, side by side in one run.")
app.add_typer(bench, name="bench")


@bench.command("emulator")
def bench_emulator() -> None:
    """Race the emulator against Numba's CUDA simulator and Triton's interpreter, if installed."""
    from rich.console import Console

    from workbench.bench.emulator_race import race

    race(Console())


@bench.command("search")
def bench_search(
    folder: Annotated[Path, typer.Argument(help="Holds a .csv or .csv.gz file for each timed space.")],
    seeds: Annotated[int, typer.Option(min=1, help="Replays of each space.")] = 15,
    first_seed: Annotated[int, typer.Option(min=0, help="The seeds count up from this one.")] = 0,
) -> None:
    """Count the trials that the tuner's search needs, on spaces that have been timed in full."""
    from workbench.bench.search import print_replays, replay_folder

    try:
        replays = replay_folder(folder, range(first_seed, first_seed + seeds))
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="FOLDER") from None
    print_replays(replays)


course = typer.Typer(no_args_is_help=True, help="Set, hand out and grade exercises.")
app.add_typer(course, name="course")
Masters = Annotated[Path, typer.Argument(help="A master notebook, or a folder of them.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace files that exist.")]


@course.command("solutions")
def course_solutions(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")], overwrite: Overwrite = False
) -> None:
    """Write the course's exercise notebooks with their solutions: the masters."""
    from workbench.course import commands

    commands.solutions(folder, overwrite)


@course.command("check")
def course_check(masters: Masters) -> None:
    """Check that each of a master's solutions passes, and that its starter does not."""
    from workbench.course import commands

    commands.check(masters)


@course.command("export")
def course_export(
    masters: Masters,
    folder: Annotated[Path, typer.Argument(help="Where to write the copies.")],
    overwrite: Overwrite = False,
) -> None:
    """Write students' copies, with no solutions, outputs or metadata."""
    from workbench.course import commands

    commands.export(masters, folder, overwrite)


@course.command("grade")
def course_grade(
    folder: Annotated[Path, typer.Argument(help="Holds the students' notebooks, at any depth.")],
    master: Annotated[
        Path | None, typer.Option(help="The notebook, or folder, that sets the exercises; else the course's.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("grades.csv"),
    time_limit: Annotated[float, typer.Option(help="Seconds for each notebook.")] = 120,
    seed: Annotated[int | None, typer.Option(min=0, help="Fixes the random inputs.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Grade notebooks to CSV. This compiles and runs the students' CUDA code, with no sandbox."""
    from workbench.course import commands

    commands.grade(folder, master, out, time_limit, seed, overwrite)
