import numpy as np
import pytest

from reknit import ReknitError
from reknit.images.masks import ampute_images

BLANK = np.zeros((300, 28, 28, 1))


@pytest.mark.parametrize("pattern", ["scattered", "block", "stripes"])
def test_the_rate_is_the_share_of_pixels(pattern):
    masks = ampute_images(BLANK, pattern, 0.25)
    assert masks.mean() == pytest.approx(0.25, abs=0.02)
    assert len(np.unique(masks, axis=0)) > 100


def test_a_block_is_a_square_and_stripes_are_whole_lines():
    blocks = ampute_images(BLANK, "block", 0.25)
    assert (blocks.any(1).sum(1) == 14).all() and (blocks.sum((1, 2)) == 196).all()
    lines = ampute_images(BLANK, "stripes", 0.3)
    assert (lines == lines.all(1, keepdims=True) | lines.all(2, keepdims=True)).all()


@pytest.mark.parametrize("mechanism", ["mcar", "mar", "mnar"])
def test_half_hits_images_by_the_side_that_its_mechanism_names(mechanism):
    images = np.random.default_rng(0).random((2000, 4, 4, 1))
    masks = ampute_images(images, "half", 0.3, mechanism)
    hit, half = masks.any((1, 2)), masks.any(0)
    assert hit.mean() == pytest.approx(0.3, abs=0.01)
    assert half.sum() == 8 and (masks[hit] == half).all()
    brighter = [images[hit][:, side].mean() > 0.52 for side in (~half, half)]
    assert brighter == [mechanism == "mar", mechanism == "mnar"]


@pytest.mark.parametrize("arguments", [("blok", 0.3), ("block", 30), ("block", 0.3, "mar")])
def test_bad_settings_are_refused(arguments):
    with pytest.raises(ReknitError):
        ampute_images(BLANK, *arguments)
