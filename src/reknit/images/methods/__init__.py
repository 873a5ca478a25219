"""The methods for images, by name. Adding one is a file in this folder and a line below."""

from reknit.errors import ReknitError, nearest
from reknit.images.methods.auto import Auto
from reknit.images.methods.base import ImageMethod
from reknit.images.methods.gaussian import Gaussian
from reknit.images.methods.generation import Generation
from reknit.images.methods.knn import Knn
from reknit.images.methods.mean import Mean, Median

METHODS: dict[str, type[ImageMethod]] = {
    "auto": Auto,
    "generation": Generation,
    "gaussian": Gaussian,
    "knn": Knn,
    "mean": Mean,
    "median": Median,
}


def make_method(name: str) -> ImageMethod:
    if not isinstance(name, str) or name not in METHODS:
        raise ReknitError(f"Unknown method {name!r} for images. {nearest(name, METHODS)}")
    return METHODS[name]()
