"""`reknit images`: train on, damage and fill images."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reknit import progress
from reknit.atomic import staged
from reknit.cli.common import Seed, check_outputs, say, show_table
from reknit.errors import ReknitError, listing

if TYPE_CHECKING:
    from reknit.images.files.collection import Collection
    from reknit.images.imputer import ImageImputer

command = typer.Typer(no_args_is_help=True, help="Train on, damage and fill images.")

Source = Annotated[
    Path,
    typer.Argument(
        metavar="IN", help="A PNG, TIFF, DICOM, NIfTI, .npy, .npz or IDX file, or a folder."
    ),
]
Output = Annotated[
    Path, typer.Option("--output", "-o", help="A file in the format of IN, or a folder for one.")
]
Masks = Annotated[
    Path | None,
    typer.Option(help="White where missing: one file, or a folder by name."),
]
Key = Annotated[str | None, typer.Option(help="Which array of an .npz file holds the images.")]
Method = Annotated[
    str | None, typer.Option(help="auto (the default), generation, gaussian, knn, mean or median.")
]
Steps = Annotated[
    int | None, typer.Option(min=1, help="Training steps. By default, they follow the data's size.")
]
Volume = Annotated[
    bool | None,
    typer.Option(help="Fill slices from their neighbours too. By default, the images decide."),
]


@command.command()
def train(
    source: Source,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    masks: Masks = None,
    key: Key = None,
    method: Method = None,
    steps: Steps = None,
    volume: Volume = None,
    seed: Seed = 0,
) -> None:
    """Learn from complete or incomplete images, and save the model."""
    collection = _read(source, masks, key)
    _check_places(collection, masks, files=[output])
    _fit(collection, method, steps, volume, seed).save(output)
    say(f"Wrote {output}.")


@command.command()
def ampute(
    source: Source,
    output: Output,
    pattern: Annotated[str, typer.Option(help="scattered, block, stripes or half.")] = "scattered",
    rate: Annotated[
        float, typer.Option(help="The share of pixels lost; for half, the share of images.")
    ] = 0.3,
    mechanism: Annotated[str, typer.Option(help="For half: mcar, mar or mnar.")] = "mcar",
    masks: Masks = None,
    key: Key = None,
    seed: Seed = 0,
) -> None:
    """Damage images on purpose. Lost pixels become NaN or black, and OUT-masks marks them."""
    import numpy as np

    from reknit.images.files.names import beside
    from reknit.images.masks import ampute_each
    from reknit.settings import resolve_seed

    collection, record = _read(source, masks, key), beside(output, "masks")
    _check_places(collection, masks, images=[output, record])
    lost = ampute_each(collection.blanked(), pattern, rate, mechanism, resolve_seed(seed))
    gaps = [old | new[..., None] for old, new in zip(collection.gaps, lost, strict=True)]
    collection.write({output: collection.blanked(gaps)}, record, gaps, "Damaged")
    share = sum(map(np.count_nonzero, lost)) / sum(mask.size for mask in lost)
    say(f"Hid {share:.1%} of the pixels, in {sum(map(np.any, lost)):,} of {len(lost):,} images.")
    say(f"Wrote {output}. To fill it, add --masks {record}")


@command.command()
def fill(
    source: Source,
    output: Output,
    masks: Masks = None,
    model: Annotated[
        Path | None, typer.Option(help="A saved model. Without one, IN itself is learnt.")
    ] = None,
    sheet: Annotated[
        Path | None, typer.Option(help="Also draw the first images, before and after, in a .png.")
    ] = None,
    original: Annotated[
        Path | None, typer.Option(help="The undamaged images, to score against and to show.")
    ] = None,
    intervals: Annotated[
        bool, typer.Option("--intervals", help="Also write 90% intervals: OUT-low and OUT-high.")
    ] = False,
    imputations: Annotated[
        int, typer.Option(min=0, help="Also write this many draws: OUT-1, OUT-2 and so on.")
    ] = 0,
    key: Key = None,
    method: Method = None,
    steps: Steps = None,
    volume: Volume = None,
    seed: Seed = 0,
) -> None:
    """Fill missing pixels. OUT-masks records which were filled."""
    from reknit.images.files.collection import unpacked
    from reknit.images.files.names import beside
    from reknit.images.files.reading import read_images
    from reknit.images.sheet import draw_sheet
    from reknit.settings import check_imputations

    check_imputations(imputations or 1)
    if model and (method or steps):
        raise ReknitError("A saved model is trained already. Remove --method and --steps.")
    if sheet and sheet.suffix.lower() != ".png":
        raise ReknitError(f"The sheet is a PNG picture, so {sheet} must end in .png.")
    collection, record = _read(source, masks, key), beside(output, "masks")
    images, gaps = collection.grouped()
    if not any(file.gaps.any() for file in collection.files):
        raise ReknitError(
            f"No pixel of {source} is missing. Mark gaps by NaN, by full transparency, or by white "
            "in the images given as --masks."
        )
    truth = read_images(original, key=key).matching(collection) if original else None
    ends = [beside(output, "low"), beside(output, "high")] if intervals else []
    draws = [beside(output, str(number + 1)) for number in range(imputations)]
    outputs = [output, *ends, *draws]
    _check_places(collection, masks, original, model, images=[*outputs, record], files=[sheet])
    imputer = _load(model, collection) if model else None
    if (ends or draws) and (imputer.method if imputer else method or "auto") != "auto":
        raise ReknitError("Only the method 'auto' gives intervals and draws. Use it for those.")
    imputer = imputer or _fit(collection, method, steps, volume, seed)
    imputer.volume = volume
    with progress.shown():
        if imputer.gives_uncertainty:
            filled, *interval = imputer.fill(images, mask=gaps)
        else:
            filled, interval = imputer.transform(images, gaps), []
        drawn = imputer.sample(images, imputations, mask=gaps) if draws else []
    results = [filled, *(interval if ends else []), *drawn]
    collection.write(dict(zip(outputs, results, strict=True)), record, gaps, "Filled")
    filled, gaps = unpacked(filled), collection.gaps
    if sheet:
        with staged(sheet) as (draft,):
            draw_sheet(
                gaps, {"Reconstructed": filled}, truth, list(map(unpacked, interval))
            ).savefig(draft)
    say(f"Filled {sum(int(mask.any(2).sum()) for mask in gaps):,} pixels.")
    if truth:
        say(f"RMSE on them, against {original}: {collection.error(filled, truth):.4g}")
    say(f"Wrote {', '.join(map(str, filter(None, [*outputs, record, sheet])))}.")


def _read(source: Path, masks: Path | None, key: str | None) -> Collection:
    from reknit.images.files.names import FORMATS
    from reknit.images.files.reading import read_images

    collection = read_images(source, masks, key)
    if collection.skipped:
        say(f"Skipped {listing(collection.skipped)}: not {FORMATS} files.")
    if n_lost := sum(not file.path.exists() for file in collection.files):
        say(f"The slices' positions show that {n_lost} file(s) are lost. They count as gaps.")
    return collection


def _check_places(
    collection: Collection,
    *inputs: Path | None,
    images: Sequence[Path] = (),
    files: Sequence[Path | None] = (),
) -> None:
    """Refuse outputs that would replace, or land among, inputs or each other."""
    check_outputs([*images, *files], [collection.path, *inputs])
    targets = [target for output in images for target in collection.targets(output)]
    folders = [path for path in (collection.path, *inputs) if path and path.is_dir()]
    inside = [path for folder in folders for path in folder.iterdir()]
    for file in filter(None, files):
        check_outputs([file], [*targets, *inside])


def _fit(
    collection: Collection, method: str | None, steps: int | None, volume: bool | None, seed: int
) -> ImageImputer:
    from reknit.images.files.names import naming
    from reknit.images.imputer import ImageImputer
    from reknit.images.methods import make_method

    imputer = ImageImputer(method or "auto", random_state=seed, steps=steps, volume=volume)
    make_method(imputer.method)
    with progress.shown(), naming(collection.path):
        images, gaps = collection.grouped()
        imputer.fit(images, mask=gaps)
    if imputer.gives_uncertainty and len(quality := imputer.quality_):
        headers = ["Held-out damage", "RMSE", "RMSE of the mean", "Within the 90% interval"]
        rows = [
            (name, f"{row.error:.4g}", f"{row.baseline:.4g}", f"{row.coverage:.1%}")
            for name, row in quality.iterrows()
        ]
        show_table(headers, rows, right=(1, 2, 3))
    return imputer


def _load(model: Path, collection: Collection) -> ImageImputer:
    from reknit.images.files.names import naming
    from reknit.images.imputer import ImageImputer
    from reknit.imputers.loading import load

    imputer = load(model)
    if not isinstance(imputer, ImageImputer):
        raise ReknitError(f"{model} is a model for tables. Make one with `reknit images train`.")
    for file in collection.files:
        with naming(file.path):
            imputer.check(file.pixels, file.gaps)
    return imputer
