"""`workbench lab`: put the notebooks in a folder of the user's, and open JupyterLab there."""

import hashlib
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import typer

START = "00-start.ipynb"
_RECORD = ".unedited"


def shipped_notebooks() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"


def copy_notebooks(source: Path, folder: Path) -> list[str]:
    """Add missing notebooks and refresh untouched ones. Returns the edited ones, which are left alone."""
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / _RECORD
    copied = set(record.read_text("utf-8", "replace").split()) if record.exists() else set()
    edited = []
    for notebook in sorted(source.glob("*.ipynb")):
        copy, content = folder / notebook.name, notebook.read_bytes()
        if not copy.exists() or _fingerprint(copy) in copied:
            copy.write_bytes(content)
            copied.add(_fingerprint(copy))
        elif copy.read_bytes() != content:
            edited.append(notebook.name)
    record.write_text("\n".join(sorted(copied)), "utf-8")
    return edited


def _fingerprint(notebook: Path) -> str:
    return hashlib.sha256(notebook.name.encode() + notebook.read_bytes()).hexdigest()


def open_lab(folder: Path, flags: Sequence[str]) -> None:
    folder = folder.expanduser().resolve()
    try:
        edited = copy_notebooks(shipped_notebooks(), folder)
    except OSError as error:
        raise typer.BadParameter(
            f"cannot copy the notebooks there: {error}", param_hint="--folder"
        ) from error
    typer.echo(f"Your notebooks are in {folder}")
    if edited:
        typer.echo(f"Kept your changes to {', '.join(edited)}. Delete a notebook to get a fresh copy.")
    settings = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{START}"]
    given = " ".join(flags)
    settings = [setting for setting in settings if setting.partition("=")[0] not in given]
    # JupyterLab takes this process over, so that Ctrl-C and the exit status are its own.
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *settings, *flags])
