import numpy as np
import pytest
import torch
from scipy.interpolate import griddata
from sklearn.impute import KNNImputer

import reknit
from reknit import ImageImputer, ReknitError, scoring
from reknit.files.model_file import read_model
from reknit.images.masks import ampute_images
from reknit.images.methods import METHODS
from reknit.images.mixture import Mixture
from reknit.images.tiles import by_tiles


def damaged(images, pattern="scattered", rate=0.4):
    mask = ampute_images(images.reshape(*images.shape[:3], -1), pattern, rate, seed=1)
    return np.where(mask.reshape(mask.shape + (1,) * (images.ndim - 3)), np.nan, images), mask


def error(truth, filled, mask):
    return scoring.rmse(truth[mask], filled[mask])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(12, 7, 5), (2, 37, 21, 3)])
def test_every_method_fills_gaps_and_nothing_else(method, shape, tmp_path):
    images, mask = damaged(1e6 + np.random.default_rng(0).random(shape))
    before = images.copy()
    imputer = ImageImputer(method, steps=2).fit(images)
    filled = imputer.transform(images)
    np.testing.assert_array_equal(images, before)
    np.testing.assert_array_equal(filled[~mask], images[~mask])
    assert ((filled >= 1e6) & (filled <= 1e6 + 1)).all()
    assert (imputer.quality_.n_held_out > 0).all()
    if method == "knn":
        with pytest.raises(ReknitError, match="training images"):
            imputer.save(tmp_path / "model")
        return
    imputer.save(tmp_path / "model")
    loaded = reknit.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.transform(images), filled)
    assert loaded.quality_.equals(imputer.quality_)


@pytest.mark.parametrize("pattern", ["scattered", "block", "stripes"])
def test_one_default_model_beats_the_gaussian_on_each_pattern(digits, digit_model, pattern):
    test = digits[1500:]
    images, mask = damaged(test, pattern)
    gaussian = ImageImputer("gaussian").fit(digits[:1500]).transform(images)
    filled, low, high = digit_model.fill(images)
    assert error(test, filled, mask) < error(test, gaussian, mask)
    assert ((low <= filled) & (filled <= high)).all()
    assert 0.85 < scoring.coverage(test[mask], low[mask], high[mask]) < 0.95


def test_learns_from_incomplete_images_alone(digits):
    images, mask = damaged(digits[:600])
    filled = ImageImputer(steps=40).fit_transform(images)
    mean = ImageImputer("mean").fit_transform(images)
    assert error(digits[:600], filled, mask) < 0.8 * error(digits[:600], mean, mask)


def test_pixels_under_the_mask_are_never_read_and_the_seed_fixes_the_result(digits):
    images, mask = damaged(digits[:120])
    by_mask = ImageImputer(steps=3).fit_transform(np.where(mask, 1e9, images), mask=mask)
    by_nan = ImageImputer(steps=3).fit_transform(images)
    np.testing.assert_array_equal(by_mask, by_nan)


def test_a_block_that_no_image_shows_is_interpolated():
    levels = np.linspace(0, 1, 120)[:, None, None]
    truth, mask = levels + np.zeros((120, 12, 12)), np.zeros((12, 12), bool)
    mask[4:8, 4:8] = True
    filled = ImageImputer(steps=3).fit_transform(truth, mask=mask)
    np.testing.assert_allclose(filled, truth, atol=0.02)


def test_the_mixture_tells_kinds_of_image_apart():
    rng = np.random.default_rng(0)
    left, sign = rng.normal(size=(600, 1)), rng.choice([-1, 1], (600, 1))
    # Over both kinds together, the last columns are uncorrelated with the first.
    parts = np.c_[left, 3 * sign, sign * left].repeat(8, 1)
    rows = torch.tensor(parts + rng.normal(0, 0.1, parts.shape), dtype=torch.float32)
    seen = torch.from_numpy(rng.random(rows.shape) > 0.3).float()
    mixture = Mixture.fit(rows * seen, seen, torch.Generator().manual_seed(0))
    guess = mixture(rows, (torch.arange(24) < 16).float().expand_as(rows))
    assert scoring.rmse(rows[:, 16:].numpy(), guess[:, 16:].numpy()) < 0.5


def test_no_component_of_the_mixture_is_one_odd_image():
    rows = torch.randn(200, 16, generator=torch.Generator().manual_seed(0))
    rows[7] = 100
    mixture = Mixture.fit(rows, torch.ones_like(rows), torch.Generator().manual_seed(0))
    assert mixture.means.max() < 100 / 25


def test_aligned_colour_images_past_the_mixtures_size_are_learnt_whole(digits, tmp_path):
    large = digits[:130].repeat(3, 1).repeat(3, 2)[:, 1:, :, None] * np.array([1, 0.5, 0.2])
    images, mask = damaged(large[110:], "block", 0.25)
    imputer = ImageImputer(steps=2).fit(large[:110])
    imputer.save(tmp_path / "model")
    filled = reknit.load(tmp_path / "model").transform(images)
    assert imputer.size_ == (23, 24)
    np.testing.assert_array_equal(filled, imputer.transform(images))
    mean = ImageImputer("mean").fit(large[:110]).transform(images)
    assert error(large[110:], filled, mask) < error(large[110:], mean, mask)


def test_generation_has_the_papers_layers_and_learns(digits):
    wide = ImageImputer("generation", steps=1).fit(np.random.default_rng(0).random((10, 28, 28)))
    assert [layer.out_features for layer in wide.method_.network[::2]] == [196, 49, 196, 784]
    images, mask = damaged(digits, "half", 1.0)
    imputer = ImageImputer("generation", steps=1200).fit(digits[:1500], damage=mask[:1500])
    mean = ImageImputer("mean").fit(digits[:1500])
    ours, plain = (
        error(digits[1500:], each.transform(images[1500:]), mask[1500:]) for each in (imputer, mean)
    )
    assert ours < 0.9 * plain


@pytest.mark.parametrize("rate", [0, 0.6])
def test_knn_agrees_with_scikit_learn(rate):
    rng = np.random.default_rng(0)
    train = np.where(rng.random((80, 6, 6)) < rate, np.nan, rng.random((80, 6, 6)))
    test, _ = damaged(rng.uniform(0.1, 0.9, (20, 6, 6)))
    expected = KNNImputer(n_neighbors=3).fit(train.reshape(80, -1)).transform(test.reshape(20, -1))
    filled = ImageImputer("knn").fit(train).transform(test)
    np.testing.assert_allclose(filled.reshape(20, -1), expected, atol=1e-5)


@pytest.mark.parametrize(("method", "statistic"), [("mean", np.mean), ("median", np.median)])
def test_plain_fills_are_per_pixel(digits, method, statistic):
    filled = ImageImputer(method).fit(digits).transform(np.full((1, 8, 8), np.nan))
    np.testing.assert_allclose(filled[0], statistic(digits, 0), atol=1e-4)


def test_draw_k_is_the_same_for_any_m_and_draws_centre_on_the_guess(digits, digit_model):
    images, mask = damaged(digits[1500:1540])
    draws = np.array(digit_model.sample(images, 12))
    np.testing.assert_array_equal(digit_model.sample(images, 2), draws[:2])
    assert (draws[:, ~mask] == images[~mask]).all()
    spread = np.sqrt(draws.var(0, ddof=1)[mask].mean())
    assert 0.7 < spread / error(digits[1500:1540], digit_model.transform(images), mask) < 1.3
    assert error(digit_model.transform(images), draws.mean(0), mask) < 0.5 * spread


def test_draws_are_coherent_between_pixels_and_channels(photograph, photograph_model):
    mask = np.zeros(photograph.shape[:2], bool)
    mask[20:70, 30:80] = True
    guess = photograph_model.transform(photograph.astype(float), mask)

    def coherence(image):
        miss = (image - guess)[20:70, 30:80]
        pairs = (miss[1:], miss[:-1]), (miss[..., 1], miss[..., 2])
        return np.array([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs])

    drawn = [coherence(draw) for draw in photograph_model.sample(photograph, 3, mask=mask)]
    assert coherence(photograph).min() > 0.4
    np.testing.assert_allclose(np.mean(drawn, 0), coherence(photograph), atol=0.25)


def test_a_photograph_keeps_its_type_and_beats_linear_interpolation(photograph, photograph_model):
    mask = ampute_images(photograph[None], "scattered", 0.5)[0]
    filled = photograph_model.transform(photograph, mask)
    assert (filled.shape, filled.dtype) == (photograph.shape, np.uint8)
    linear = griddata(np.argwhere(~mask), photograph[~mask], np.argwhere(mask), fill_value=128)
    assert error(photograph, filled, mask) < scoring.rmse(photograph[mask], linear)


def test_a_tiled_model_takes_a_list_of_any_sizes(photograph, photograph_model):
    images = [photograph[:9, :70], photograph[:40, :33], photograph[50:59, :70]]
    masks = [ampute_images(image[None], "scattered", 0.3)[0] for image in images]
    for image, mask, filled in zip(
        images, masks, photograph_model.transform(images, masks), strict=True
    ):
        np.testing.assert_allclose(filled, photograph_model.transform(image, mask), atol=1)


def test_tiles_that_disagree_leave_no_seam():
    rng, images = np.random.default_rng(0), np.zeros((1, 100, 90, 1), np.float32)
    blended = by_tiles(
        lambda tiles: tiles + rng.integers(2, size=(len(tiles), 1, 1, 1)),
        *(images, np.ones(images.shape, bool), (32, 32), 0.25),
    )[0, :, :, 0]
    assert np.ptp(blended) > 0.9
    assert max(np.abs(np.diff(blended, axis=axis)).max() for axis in (0, 1)) < 0.15


@pytest.mark.parametrize("method", ["auto", "mean", "median"])
def test_the_model_file_of_one_image_does_not_grow_with_it(photograph, method, tmp_path):
    def n_values(part):
        if isinstance(part, dict):
            return sum(map(n_values, part.values()))
        return part.size if isinstance(part, np.ndarray) else 0

    counts = []
    for side in (40, 80):
        ImageImputer(method, steps=1).fit(photograph[:side, :side]).save(tmp_path / "model")
        counts.append(n_values(read_model(tmp_path / "model")[1]))
    assert counts[0] == counts[1]


@pytest.mark.parametrize("image", [np.full((1, 9, 9), 7.0), np.full((1, 1, 2), 7.0)])
def test_a_constant_image_is_filled_with_its_value(image):
    image = image.copy()
    image[0, 0, 0] = np.nan
    imputer = ImageImputer(steps=2).fit(image)
    for result in (*imputer.fill(image), *imputer.sample(image, 1)):
        assert (result == 7).all()


def test_an_image_with_nothing_left_gets_a_wider_interval(digits, digit_model):
    images = np.stack([np.full((8, 8), np.nan), damaged(digits[-1:], rate=0.2)[0][0]])
    low, high = digit_model.interval(images)
    gaps = np.isnan(images[1])
    assert (high - low)[0][gaps].mean() > (high - low)[1][gaps].mean()


@pytest.mark.parametrize(
    ("images", "mask", "message"),
    [
        (np.zeros((2, 9, 9)), None, "8 x 8"),
        (np.zeros((2, 8, 8, 3)), None, "channel"),
        (np.zeros(8), None, "shape"),
        (np.zeros((0, 8, 8)), None, "at least one image"),
        (np.full((2, 8, 8), np.inf), None, "infinite"),
        (np.full((2, 8, 8), "a"), None, "real numbers"),
        (np.full((2, 8, 8), 4000.0), None, "another scale"),
        (np.zeros((2, 8, 8)), np.zeros((3, 8, 8), bool), "does not fit"),
        (np.zeros((2, 8, 8)), np.full((8, 8), 0.5), "True where"),
    ],
)
def test_bad_input_is_refused(digit_model, images, mask, message):
    with pytest.raises(ReknitError, match=message):
        digit_model.transform(images, mask)


@pytest.mark.parametrize("convert", [lambda deep: deep / 4095, lambda deep: np.uint8(deep >> 4)])
def test_images_on_a_smaller_scale_than_the_models_are_refused(convert):
    deep, mask = np.random.default_rng(0).integers(4096, size=(2, 9, 9)), np.eye(9, dtype=bool)
    imputer = ImageImputer("mean").fit(deep)
    assert imputer.transform(deep >> 6, mask).shape == deep.shape  # merely dark
    with pytest.raises(ReknitError, match="another scale"):
        imputer.transform(convert(deep), mask)


def test_bad_settings_are_refused(digits):
    with pytest.raises(ReknitError, match="Did you mean 'generation'"):
        ImageImputer("generaton").fit(digits)
    with pytest.raises(ReknitError, match="no recorded pixel"):
        ImageImputer().fit(digits, mask=np.ones((8, 8), bool))
    with pytest.raises(ReknitError, match="by name"):
        ImageImputer().fit(digits, digits > 8)
    with pytest.raises(ReknitError, match="no draws"):
        ImageImputer("mean").fit(digits).sample(digits)
