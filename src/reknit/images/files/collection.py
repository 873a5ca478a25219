"""A file or a folder of images: read with its gaps, and written again under the same names."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from reknit import scoring
from reknit.arrays import Mask
from reknit.atomic import staged
from reknit.errors import ReknitError
from reknit.images.albums import check_total
from reknit.images.files import formats
from reknit.images.files.formats import Content, Pixels

ENDINGS = {
    "PNG": r"\.png",
    "TIFF": r"\.tiff?",
    "npy": r"\.npy",
    "npz": r"\.npz",
    "IDX": r"(\.idx\d?|[-.]idx\d[-.]ubyte|[-.]ubyte)(\.gz)?",
}
READERS = {
    "PNG": formats.read_png,
    "TIFF": formats.read_tiff,
    "npy": formats.read_npy,
    "IDX": lambda path: formats.array_content(formats.load_idx(path), formats.write_idx),
}


def split_name(path: Path) -> tuple[str, str, str | None]:
    """A file's name without its format's ending, that ending, and the format."""
    for name, ending in ENDINGS.items():
        if found := re.search(f"{ending}$", path.name, re.IGNORECASE):
            return path.name[: found.start()], found[0], name
    return path.name, "", None


def beside(path: Path, label: str) -> Path:
    """Such as out-masks.npy for out.npy, or the folder out-masks for the folder out."""
    path = path if path.name not in ("", "..") else path.resolve()
    stem, ending, _ = split_name(path)
    return path.with_name(f"{stem}-{label}{ending}")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before any error about its content."""
    try:
        yield
    except ReknitError as error:
        raise ReknitError(f"{path}: {error}") from None


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    with naming(path):
        try:
            yield
        except (ReknitError, PermissionError):
            raise
        except Exception:  # each codec has its own errors, and some quote the file's bytes
            raise ReknitError(
                "The file is damaged, or is not in the format that its name says. Export it again."
            ) from None


class ImageFile(NamedTuple):
    path: Path
    pixels: Pixels
    gaps: Mask  # shaped like the pixels
    write: Callable[[Path, Pixels], object]

    def describe(self) -> str:
        n, height, width, n_channels = self.pixels.shape
        depth = self.pixels.dtype
        return f"{n} image(s) of {height} x {width} pixels, {n_channels} channel(s) of {depth}"


class Collection(NamedTuple):
    path: Path
    files: list[ImageFile]
    skipped: list[str]  # names in the folder that are not read

    @property
    def images(self) -> list[Pixels]:
        """Each as (height, width, channels)."""
        return [image for file in self.files for image in file.pixels]

    @property
    def gaps(self) -> list[Mask]:
        return [gaps for file in self.files for gaps in file.gaps]

    def blanked(self, gaps: Sequence[Mask] | None = None) -> list[Pixels]:
        """The images with NaN in the gaps, or 0 where their type has no NaN."""
        dtype = self.files[0].pixels.dtype
        blank = np.array(np.nan if dtype.kind == "f" else 0, dtype)
        pairs = zip(self.images, gaps or self.gaps, strict=True)
        return [np.where(mask, blank, image) for image, mask in pairs]

    def matching(self, damaged: "Collection") -> list[Pixels]:
        """These images, as the undamaged versions of others, in their order."""
        by_name = {file.path.name: file for file in self.files}
        images: list[Pixels] = []
        for file in damaged.files:
            twin = by_name.get(file.path.name) if self.path.is_dir() else self.files[0]
            if twin is None or twin.describe() != file.describe():
                raise ReknitError(
                    f"{self.path} has no original for {file.path}, which holds {file.describe()}. "
                    "Give images of the same names, sizes and bit depth."
                )
            images.extend(twin.pixels)
        return images

    def error(self, filled: Sequence[Pixels], truth: Sequence[Pixels]) -> float:
        """The RMSE in the gaps, wherever the truth is known."""
        guesses, known = (
            np.concatenate([image[mask] for image, mask in zip(side, self.gaps, strict=True)])
            for side in (filled, truth)
        )
        return scoring.rmse(known[~np.isnan(known)], guesses[~np.isnan(known)])

    def targets(self, output: Path) -> list[Path]:
        """Where each file goes, if `output` can take it."""
        if self.path.is_dir():
            if output.is_file() or split_name(output)[2]:
                raise ReknitError(f"{self.path} is a folder, so {output} must name a folder too.")
            return [output / file.path.name for file in self.files]
        if output.is_dir() or split_name(output)[2] != split_name(self.path)[2]:
            raise ReknitError(
                f"Images keep their format, so {output} must be a file name that ends in "
                f"{split_name(self.path)[1]}."
            )
        return [output]

    def write(
        self, outputs: Mapping[Path, Sequence[Any]], masks: Path, gaps: Sequence[Mask]
    ) -> None:
        """Write each list of images to its path, and `gaps` as masks, all or none."""
        paths = [target for output in (*outputs, masks) for target in self.targets(output)]
        if self.path.is_dir():
            for output in (*outputs, masks):
                output.mkdir(exist_ok=True)
        with staged(*paths) as drafts:
            waiting = iter(drafts)
            for images in outputs.values():
                for file, pixels in self._by_file(images):
                    file.write(next(waiting), pixels)
            for _, marked in self._by_file(gaps):
                _write_mask(next(waiting), marked)

    def _by_file(self, images: Sequence[Any]) -> Iterator[tuple[ImageFile, Pixels]]:
        start = 0
        for file in self.files:
            yield file, np.stack(images[start : start + len(file.pixels)])
            start += len(file.pixels)


def read_images(path: Path, masks: Path | None = None, key: str | None = None) -> Collection:
    """Gaps are NaN, full transparency, and whatever is not black in the mask for an image.

    `masks` is one file for all images, or a folder with a file of the same name for each.
    """
    paths, skipped = _listed(path)
    mask_paths = _listed(masks)[0] if masks else []
    by_stem = {split_name(own)[0]: own for own in mask_paths}
    by_stem |= {own.name: own for own in mask_paths}
    files: list[ImageFile] = []
    n_values = 0
    for own in paths:
        content = _read(own, key)
        gaps = np.isnan(content.pixels)
        if content.marked is not None:
            gaps |= _fitted(content.marked, own, gaps.shape, own)
        if masks:
            mask = _mask_for(own, masks, by_stem)
            gaps |= _fitted(_read_mask(mask), mask, gaps.shape, own)
        files.append(file := ImageFile(own, content.pixels, gaps, content.write))
        n_values += gaps.size
        with naming(own):
            check_total(n_values)
            if (np.isinf(file.pixels) & ~gaps).any():
                raise ReknitError("It holds infinite values. Set them to NaN to have them filled.")
        first = files[0]
        if (file.pixels.dtype, gaps.shape[3]) != (first.pixels.dtype, first.gaps.shape[3]):
            raise ReknitError(
                f"{own} holds {file.describe()}, but {first.path} holds {first.describe()}. Keep "
                "images of each bit depth and number of channels in their own folder."
            )
    return Collection(path, files, skipped)


def _listed(path: Path) -> tuple[list[Path], list[str]]:
    if not path.exists():
        raise ReknitError(f"There is no file or folder at {path}. Check the path.")
    inside = sorted(p for p in path.iterdir() if p.name[0] != ".") if path.is_dir() else [path]
    readable = {own: own.is_file() and split_name(own)[2] for own in inside}
    if not any(readable.values()):
        raise ReknitError(
            f"Found no PNG, TIFF, .npy, .npz or IDX file at {path}. Convert the images to one of "
            "these. Folders within a folder are not searched."
        )
    return [own for own in inside if readable[own]], [p.name for p in inside if not readable[p]]


def _read(path: Path, key: str | None = None) -> Content:
    kind = str(split_name(path)[2])
    with decoding(path):
        content = formats.read_npz(path, key) if kind == "npz" else READERS[kind](path)
        if content.pixels.dtype.kind not in "biuf":
            raise ReknitError("It does not hold real numbers. Save the images as numbers.")
    return content


def _mask_for(image: Path, masks: Path, by_stem: dict[str, Path]) -> Path:
    if not masks.is_dir():
        return masks
    stem = split_name(image)[0]
    for name in (image.name, stem, f"{stem}_mask", f"{stem}-mask"):
        if name in by_stem:
            return by_stem[name]
    raise ReknitError(
        f"{masks} has no mask for {image}. Add one of the same name, all black if it has no gap."
    )


def _read_mask(path: Path) -> Mask:
    content = _read(path)
    marked = content.pixels != 0
    if split_name(path)[2] not in ("PNG", "TIFF"):
        return marked
    # A mask painted in red marks whole pixels, and not just their red channel.
    marked = marked.any(3, keepdims=True)
    return marked if content.marked is None else marked & ~content.marked


def _fitted(mask: Mask, mask_path: Path, shape: tuple[int, ...], image: Path) -> Mask:
    if mask.shape[1:3] != shape[1:3] or len(mask) not in (1, shape[0]):
        raise ReknitError(
            f"The mask in {mask_path} covers {len(mask)} image(s) of {mask.shape[1]} x "
            f"{mask.shape[2]} pixels, but {image} holds {shape[0]} of {shape[1]} x {shape[2]}. "
            "Give a mask of the same size."
        )
    return mask if mask.shape[3] == shape[3] else np.any(mask, 3, keepdims=True)


def _write_mask(path: Path, gaps: Mask) -> None:
    """White where missing. An array has channels only if they differ in their gaps."""
    whole = np.any(gaps, 3, keepdims=True)
    kind = split_name(path)[2]
    gaps = whole if kind in ("PNG", "TIFF") or (gaps == whole).all() else gaps
    array = gaps[..., 0] if gaps.shape[3] == 1 else gaps
    if kind == "npy":
        formats.write_npy(path, array)
    elif kind == "npz":
        formats.write_npz(path, mask=array)
    elif kind == "IDX":
        formats.write_idx(path, array * np.uint8(255))
    else:
        (formats.write_png if kind == "PNG" else formats.write_tiff)(path, gaps * np.uint8(255))
