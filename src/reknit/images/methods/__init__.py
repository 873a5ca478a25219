"""The methods for images, by name. Adding one is a file in this folder and a line below."""

from reknit.errors import ReknitError, nearest
from reknit.images.methods.base import ImageMethod
from reknit.images.methods.blended import Blended
from reknit.images.methods.gaussian import Gaussian
from reknit.images.methods.generation import Generation
from reknit.images.methods.knn import Knn
from reknit.images.methods.mean import Mean, Median

METHODS: dict[str, type[ImageMethod]] = {
    "auto": Blended,  # or, where the images suit it, Autoencoder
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
