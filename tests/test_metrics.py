import json
import shutil

import numpy as np
import pytest

from pargan_tf import ParganError
from pargan_tf.compat import REFERENCE, tf
from pargan_tf.evaluation.distances import compute_fid, compute_kid
from pargan_tf.evaluation.features import InceptionFeatures
from pargan_tf.evaluation.image_sets import ImageFiles
from pargan_tf.evaluation.lpips import Lpips
from pargan_tf.storage.runs import ModelCard
from tests.helpers import ROOT, make_photo, make_tiny_config, save_image, write_domains
from tests.metric_images import generate_image
from tests.test_protocols import PixelDistance

# From timm and the lpips package, by benchmarks/quality/metric_reference.py.
REFERENCE_VALUES = dict(np.load(ROOT / "tests/metric_reference.npz"))
needs_tfgan = pytest.mark.skipif(not REFERENCE, reason="TF-GAN does not import on this stack")


def generate_features(count, width, seed):
    return np.random.default_rng(seed).normal(seed / 5, 1 + seed / 5, (count, width))


@pytest.mark.both_stacks
@pytest.mark.parametrize(("count", "width"), [(10, 64), (200, 8)])
def test_fid_of_a_scaled_and_shifted_set(count, width):
    a = generate_features(count, width, 0)
    b = 3 * (a - a.mean(0)) + a.mean(0) + 0.5
    assert compute_fid(a, b).value == pytest.approx(width * 0.25 + (3 - 1) ** 2 * a.var(0, ddof=1).sum(), rel=1e-6)
    assert compute_fid(a, a).value == pytest.approx(0, abs=1e-5)


@pytest.mark.both_stacks
def test_kid_of_constant_sets():
    # The kernel is 8 within the ones, and 1 within the zeros and between the sets.
    assert compute_kid(np.ones((20, 3)), np.zeros((30, 3))) == pytest.approx((8 + 1 - 2, 0))
    with pytest.raises(ParganError, match="at least 4"):
        compute_kid(np.ones((3, 3)), np.ones((9, 3)))


@pytest.mark.both_stacks
@needs_tfgan
def test_distances_match_tfgan():
    from tensorflow_gan import eval as tfgan

    a, b = generate_features(40, 128, 0), generate_features(35, 128, 1)
    assert compute_fid(a, b).value == pytest.approx(
        float(tfgan.frechet_classifier_distance_from_activations(tf.constant(a), tf.constant(b))), rel=1e-6
    )
    shuffle = np.random.default_rng(0).permutation
    expected = tfgan.kernel_classifier_distance_and_std_from_activations(
        tf.constant(shuffle(a)), tf.constant(shuffle(b)), 8
    )
    assert compute_kid(a, b) == pytest.approx(tuple(map(float, expected)), rel=1e-9)


@pytest.mark.slow
@pytest.mark.both_stacks
def test_features_and_fid_match_timm(tmp_path, pargan):
    files = [save_image(tmp_path / "ab"[seed // 3] / f"{seed}.png", generate_image(seed, 299)) for seed in range(6)]
    expected = REFERENCE_VALUES["features"]
    np.testing.assert_allclose(InceptionFeatures()(ImageFiles(files))[0], expected, atol=1e-3 * expected.max())
    arguments = ["evaluate", "--real", tmp_path / "a", "--fake", tmp_path / "b", "--json", tmp_path / "r.json"]
    for _ in range(2):  # The second run reads the feature cache and replaces the first one's file.
        pargan(*arguments)
        result = json.loads((tmp_path / "r.json").read_text())
        assert result["fid"] == pytest.approx(REFERENCE_VALUES["fid"], rel=1e-3)
    assert (result["features"], result["samples"]) == ("timm/inception_v3.tv_in1k", {"real": 3, "fake": 3})
    assert result["protocol"]["sizes"] == {"real": {"299x299": 3}, "fake": {"299x299": 3}}


@pytest.mark.slow
def test_lpips_matches_the_authors_package():
    lpips = Lpips()
    distances = [lpips(generate_image(seed, 70), generate_image(seed + 3, 70)) for seed in range(3)]
    assert distances == pytest.approx(REFERENCE_VALUES["lpips"], rel=1e-3)


@pytest.mark.slow
def test_samples_limits_directories_and_keeps_pairs(tmp_path, pargan):
    for index in range(7):
        for side in ("real", "fake"):
            save_image(tmp_path / side / f"{index}.png", make_photo(seed=index))
    output = pargan(
        "evaluate", "--metric", "lpips", "--real", tmp_path / "real", "--fake", tmp_path / "fake", "--samples", 3
    )
    assert output.startswith("LPIPS 0 ± 0\n3 real and 3 fake")


def test_a_result_states_its_protocol(tmp_path, pargan, monkeypatch):
    run = shutil.copytree(ROOT / "tests/formats/v4/paper", tmp_path / "run")
    config = ModelCard.read(run).config
    data = write_domains(tmp_path / "domains", (config.source, *config.targets))
    monkeypatch.setattr("pargan_tf.evaluation.metrics.make_metrics", lambda *_: [PixelDistance()])
    pargan("evaluate", "--model", run, "--data", data, "--size", 24, "--samples", 4, "--json", tmp_path / "r.json")
    protocol = json.loads((tmp_path / "r.json").read_text())["protocol"]
    assert (protocol["weights"]["selection"], protocol["weights"]["step"]) == ("last", 12)
    assert (protocol["size"], protocol["training_size"], protocol["max_samples"]) == (24, config.size, 4)
    assert protocol["test_images"] == dict.fromkeys((config.source, *config.targets), 5)


def test_the_feature_cache_depends_on_the_input_range(tmp_path):
    files = [save_image(tmp_path / "a.png")]
    configs = [make_tiny_config("a2b", f"input_range=[0, {white}]") for white in (1023, 4095)]
    assert len({ImageFiles(files, config).compute_cache_key() for config in configs}) == 2


@pytest.mark.slow
def test_lpips_pairs_files_in_sorted_order(tmp_path, pargan):
    for index in range(2):
        save_image(tmp_path / f"real/{index}.png", make_photo(20 + index, 30, index))
        save_image(tmp_path / f"fake/x{index}.bmp", make_photo(20 + index, 30, index))
    arguments = ["evaluate", "--metric", "lpips", "--real", tmp_path / "real", "--fake", tmp_path / "fake"]
    assert pargan(*arguments).startswith("LPIPS 0 ± 0")
    save_image(tmp_path / "fake/x1.bmp")
    assert "differs from its pair in size" in pargan(*arguments, expect=1)
    save_image(tmp_path / "fake/x2.bmp")
    assert "2 real and 3 fake" in pargan(*arguments, expect=1)


@pytest.mark.both_stacks
@needs_tfgan
def test_tfgan_features_on_a_stand_in_module_and_their_cache(tmp_path, monkeypatch):
    module = tf.Module()
    spec = tf.TensorSpec((None, 299, 299, 3))
    module.__call__ = tf.function(
        lambda x: {"pool_3": tf.reduce_mean(x, (1, 2), keepdims=True), "logits": x[:, 0, 0]}, [spec]
    )
    tf.saved_model.save(module, str(tmp_path / "module"))
    monkeypatch.setenv("PARGAN_TFGAN_MODULE", str(tmp_path / "module"))
    extract = InceptionFeatures("tfgan")
    image_files = ImageFiles([save_image(tmp_path / "a.png", np.full((5, 9, 3), (0, 255, 51), np.uint8))])
    np.testing.assert_allclose(extract(image_files), [[[-1, 1, -0.6]]], atol=1e-3)

    calls, network = [], extract.network
    extract.network = lambda batch: calls.append(1) or network(batch)
    extract(image_files)
    assert not calls
    save_image(tmp_path / "a.png", np.zeros((50, 9, 3), np.uint8))
    np.testing.assert_allclose(extract(image_files), -1, atol=1e-3)


def test_a_repeated_image_goes_through_the_network_once(tmp_path):
    levels = np.random.default_rng(0).integers(0, 12, 40).tolist()
    files = [
        save_image(tmp_path / f"{index}.png", np.full((4, 4, 3), level, np.uint8)) for index, level in enumerate(levels)
    ]
    extract, sent = InceptionFeatures(), []
    extract.name = "a stand-in"
    extract.network = lambda batch: sent.extend(batch[:, 0, 0, 0]) or tf.constant(batch[:, 0, 0], tf.float32)
    assert extract(ImageFiles(files[:25]))[0, :, 0].tolist() == levels[:25]
    assert extract(ImageFiles(files[25:]))[0, :, 0].tolist() == levels[25:]
    assert sorted(sent) == sorted(set(levels))
