"""NIfTI volumes. Their slices lie along the third axis, and further axes hold further volumes."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from reknit.errors import ReknitError
from reknit.images.albums import album_shape
from reknit.images.files.formats import Content, Edition, Pixels
from reknit.images.files.rescaling import Rescaled


def read_nifti(path: Path, as_mask: bool) -> Content:
    image: Any = nibabel.load(path, mmap=False)
    sides: list[int] = [*image.shape, 1, 1]
    width, height, depth, *further = sides
    shape = album_shape((depth * math.prod(further), height, width, 1), single=False)
    data = image.dataobj
    if data.dtype.kind not in "iuf":
        raise ReknitError("It holds colours or complex numbers. Save each part as its own volume.")
    values = Rescaled(data.get_unscaled().T.reshape(shape), data.slope, data.inter)

    def save(path: Path, stored: Pixels, slope: float, intercept: float, **entries: Any) -> None:
        array = stored.reshape(image.shape[::-1]).T
        new = type(image)(array, image.affine, image.header)
        new.set_data_dtype(array.dtype)
        new.header.set_slope_inter(slope, intercept)
        for key, value in entries.items():
            new.header[key] = value
        new.to_filename(path)

    def write(path: Path, pixels: Pixels, edition: Edition) -> None:
        if edition.is_mask:
            save(path, pixels.astype(np.uint8), 1, 0, cal_min=0, cal_max=1, descrip=edition.note)
        else:
            save(path, values.store(pixels), data.slope, data.inter)

    real = values.real
    if as_mask:  # rescaling can leave a mask's 0 a little off
        real = ~(np.abs(real) <= abs(data.slope) / 2) if data.inter else real
    placed = not np.array_equal(image.affine, np.eye(4))
    axes = "".join(map(str, nibabel.aff2axcodes(image.affine))) if placed else None
    return Content(real, write, depth=depth, axes=axes)
