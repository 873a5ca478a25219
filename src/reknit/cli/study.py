"""`reknit study`: rerun a published experiment."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from reknit import progress
from reknit.cli.common import Seed, say, show_table
from reknit.errors import ReknitError


class Study(StrEnum):
    PERIODONTAL = "periodontal"
    EMERGENCY = "emergency"
    IMAGES = "images"


def command(
    study: Annotated[
        Study, typer.Argument(metavar="NAME", help="periodontal, emergency or images.")
    ],
    folder: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for tables and figures.")
    ],
    data: Annotated[Path | None, typer.Option(help="Run the paper's protocol on this.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A smaller, faster run.")] = False,
    trial_steps: Annotated[
        int | None,
        typer.Option(min=1, help="emergency: the most training steps for each searched setting."),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Rerun a paper's experiment, with its figures beside ours and the default engine added."""
    from reknit.settings import resolve_seed

    if trial_steps and study != Study.EMERGENCY:
        raise ReknitError("Only the emergency study searches settings. Remove --trial-steps.")
    if data and data.is_file() and data.resolve().parent == folder.resolve():
        raise ReknitError(f"The study's files could overwrite {data}. Choose another folder.")
    options = {"trial_steps": trial_steps} if trial_steps else {}
    run = import_module(f"reknit.studies.{study}").run
    with progress.shown():
        results = run(folder, data=data, quick=quick, seed=resolve_seed(seed), **options)
    for result in results:
        if isinstance(result, str):
            say(result)
        else:
            headers = list(map(str, result.columns))
            show_table(headers, result.to_numpy().tolist(), right=range(1, len(headers)))
            say()
