import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pargan_tf import ParganError
from pargan_tf.data.images import read_image, read_rgb
from pargan_tf.media.bit_depth import Samples
from pargan_tf.media.image_io import to_pixels
from tests.helpers import compute_difference, make_photo
from tests.test_images import insert_png_chunk

THERMAL_RANGE = (6700, 7100)


def scale_samples(pixels, black, white, dtype=np.uint16):
    samples = black + pixels / 255 * (white - black)
    return (np.rint(samples) if np.issubdtype(dtype, np.integer) else samples).astype(dtype)


def write_samples(path, samples, maximum=65535, **options):
    if path.suffix == ".png":
        path.write_bytes(imagecodecs.png_encode(samples))
    elif path.suffix == ".pnm":
        height, width, channel_count = samples.shape
        header = f"P{5 if channel_count == 1 else 6} {width} {height} {maximum}\n"
        path.write_bytes(header.encode() + samples.astype(">u2").tobytes())
    else:
        tifffile.imwrite(path, samples.squeeze(), **options)
    return path


@pytest.mark.parametrize("suffix", ["png", "tif", "pnm"])
@pytest.mark.parametrize("channel_count", [1, 3])
def test_narrow_data_requires_input_range(tmp_path, suffix, channel_count):
    expected, path = make_photo(channels=channel_count), tmp_path / f"a.{suffix}"
    assert compute_difference(read_rgb(write_samples(path, scale_samples(expected, 0, 65535))), expected).max() == 0
    with pytest.raises(ParganError, match=r"outside input_range=\[6700,7100\]"):
        read_rgb(path, THERMAL_RANGE)
    for input_range in (THERMAL_RANGE, (0, 4095), (0, 255)):
        write_samples(path, scale_samples(expected, *input_range))
        with pytest.raises(ParganError, match=f"a.{suffix}.*of 256 levels.*--set 'input_range="):
            read_rgb(path)
        assert compute_difference(read_rgb(path, input_range), expected).max() == 0


def test_dead_pixels_do_not_hide_narrow_data(tmp_path):
    samples = scale_samples(make_photo(channels=1), *THERMAL_RANGE)
    samples[:3], samples[9, 9] = 0, 65535
    with pytest.raises(ParganError, match="input_range"):
        read_image(write_samples(tmp_path / "a.png", samples))


@pytest.mark.parametrize("expected", [make_photo() // 32, make_photo() * 0 + 90, (make_photo() > 128) * 255])
def test_images_that_lose_no_contrast_are_accepted(tmp_path, expected):
    path = write_samples(tmp_path / "a.png", scale_samples(expected, 0, 65535))
    np.testing.assert_array_equal(read_image(path), expected)


def test_input_range_does_not_affect_eight_bit_files(tmp_path):
    np.testing.assert_array_equal(read_image(write_samples(tmp_path / "a.png", make_photo()), (9, 99)), make_photo())


@pytest.mark.parametrize("channel_count", [1, 3])
def test_the_declared_range_is_used(tmp_path, channel_count):
    expected = make_photo(channels=channel_count)
    twelve_bit, thermal = scale_samples(expected, 0, 4095), scale_samples(expected, *THERMAL_RANGE)
    paths = [
        write_samples(tmp_path / "unscaled.png", twelve_bit),
        write_samples(tmp_path / "scaled.png", twelve_bit << 4),
        write_samples(tmp_path / "a.pnm", twelve_bit, maximum=4095),
        write_samples(tmp_path / "a.tif", thermal, extratags=[(280, "H", 1, 6700), (281, "H", 1, 7100)]),
        write_samples(tmp_path / "stale.tif", twelve_bit << 4, extratags=[(281, "H", 1, 255)]),
    ]
    for path in paths[:2]:
        insert_png_chunk(path, b"sBIT", bytes([12] * channel_count))
    for path in paths:
        assert compute_difference(read_image(path), expected).max() == 0, path.name


def test_a_dark_png_with_scaled_sbit_samples_stays_dark(tmp_path):
    path = write_samples(tmp_path / "a.png", scale_samples(make_photo() // 5, 0, 16383) << 2)
    insert_png_chunk(path, b"sBIT", bytes([14] * 3))
    np.testing.assert_array_equal(read_image(path), make_photo() // 5)


def test_plain_and_truncated_netpbm(tmp_path):
    (tmp_path / "a.pgm").write_text("P2 3 1 1020\n0 400 1020\n")
    assert read_image(tmp_path / "a.pgm")[0, :, 0].tolist() == [0, 100, 255]
    (tmp_path / "a.pgm").write_bytes(b"P5 3 1 1020\n\0\0\0")
    with pytest.raises(ParganError, match="truncated"):
        read_image(tmp_path / "a.pgm")


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
@pytest.mark.parametrize("byte_order", "<>")
def test_white_is_zero_tiffs_are_inverted(tmp_path, dtype, white, byte_order):
    expected = make_photo(channels=1)
    samples = scale_samples(expected, white, 0, dtype)
    path = write_samples(tmp_path / "a.tif", samples, photometric="miniswhite", byteorder=byte_order)
    assert compute_difference(read_image(path), expected).max() == 0


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.int32])
def test_samples_outside_the_default_range_require_input_range(tmp_path, dtype):
    expected = make_photo(channels=1)
    path = write_samples(tmp_path / "a.tif", scale_samples(expected, -400, 900, dtype))
    with pytest.raises(ParganError, match=r"exceed.*input_range"):
        read_image(path)
    assert compute_difference(read_image(path, (-400, 900)), expected).max() == 0


def test_twelve_bit_and_unsupported_tiffs(tmp_path):
    expected = make_photo(channels=1)
    samples = scale_samples(expected, 0, 4095)
    bits = np.unpackbits(samples.astype(">u2").view(np.uint8), axis=-1)[..., 4:]
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.packbits(bits).reshape(24, 48))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(32)
        file.pages[0].tags["BitsPerSample"].overwrite(12)
    assert compute_difference(read_image(path), expected).max() == 0
    with pytest.raises(ParganError, match="sample format is unsupported"):
        read_image(write_samples(path, samples.astype(np.complex64)))


def test_nan_is_black(tmp_path):
    path = write_samples(tmp_path / "a.tif", np.array([[np.nan, 0.2], [1, 0]], np.float32))
    assert read_image(path)[..., 0].tolist() == [[0, 51], [255, 0]]


def test_sixteen_bit_alpha_and_tiff_layouts(tmp_path):
    expected = make_photo(32, 48, channels=4) | 1
    samples = scale_samples(expected, 0, 65535)
    premultiplied = np.dstack([samples[..., :3] * (samples[..., 3:] / 65535), samples[..., 3]]).round()
    for path in (
        write_samples(tmp_path / "a.png", samples),
        write_samples(tmp_path / "tiled.tif", samples, tile=(16, 16), compression="lzw", byteorder=">"),
        write_samples(tmp_path / "planar.tif", samples.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        write_samples(tmp_path / "premultiplied.tif", premultiplied.astype(np.uint16), extrasamples=["assocalpha"]),
    ):
        assert compute_difference(read_image(path), expected).max() <= 1, path.name
    path = write_samples(tmp_path / "gray.png", np.ascontiguousarray(samples[..., 2:]))
    np.testing.assert_array_equal(read_image(path), expected[..., [2, 2, 2, 3]])


def test_a_pil_image_can_be_converted_repeatedly(tmp_path):
    with Image.open(write_samples(tmp_path / "a.png", scale_samples(make_photo(), *THERMAL_RANGE))) as image:
        for _ in range(2):
            np.testing.assert_array_equal(to_pixels(image, THERMAL_RANGE), make_photo())


@given(st.integers(0, 30_000), st.integers(255, 35_535))
def test_scaling_to_any_range_and_back_is_lossless(black, span):
    levels = np.arange(256).reshape(16, 16, 1)
    samples = Samples(scale_samples(levels, black, black + span), (0, 65535))
    np.testing.assert_array_equal(samples.to_uint8((black, black + span)), levels)
