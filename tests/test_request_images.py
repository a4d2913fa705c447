"""The SavedModel's decoder agrees with `read_image`, or refuses the request."""

import io
import textwrap
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

from pargan_tf import ParganError
from pargan_tf.compat import tf
from pargan_tf.data.images import read_image
from pargan_tf.serving.request_images import decode_image
from tests.helpers import compute_difference, make_photo, save_image
from tests.icc_profiles import DISPLAY_P3, PROFILES
from tests.test_bit_depth import THERMAL_RANGE, scale_samples, write_samples
from tests.test_images import MISTYPED_EXIF, STORED, insert_png_chunk

pytestmark = pytest.mark.both_stacks


@cache
def build_decoder(input_range):
    return tf.function(
        lambda data: tf.concat(decode_image(data, 10**6, input_range), -1),
        input_signature=[tf.TensorSpec((), tf.string)],
        autograph=False,
    )


@pytest.mark.parametrize("channel_count", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("sample_range", "sbit", "input_range", "is_valid"),
    [
        ((0, 65535), None, None, True),
        ((0, 65535), 12, None, True),
        ((0, 4095), 12, None, True),
        ((0, 4095), None, None, False),
        (THERMAL_RANGE, None, None, False),
        (THERMAL_RANGE, None, THERMAL_RANGE, True),
        ((0, 65535), None, THERMAL_RANGE, False),
    ],
)
def test_sixteen_bit_pngs(tmp_path, channel_count, sample_range, sbit, input_range, is_valid):
    path = write_samples(tmp_path / "a.png", scale_samples(make_photo(channels=channel_count), *sample_range))
    if sbit:
        insert_png_chunk(path, b"sBIT", bytes([sbit] * channel_count))
    decode = build_decoder(input_range)
    if is_valid:
        np.testing.assert_array_equal(decode(path.read_bytes()), read_image(path, input_range))
    else:
        with pytest.raises(ParganError, match="input_range"):
            read_image(path, input_range)
        with pytest.raises(tf.errors.InvalidArgumentError, match="input_range"):
            decode(path.read_bytes())


def test_an_hdr_png_is_refused(tmp_path):
    path = write_samples(tmp_path / "a.png", scale_samples(make_photo(), 0, 65535))
    insert_png_chunk(path, b"cICP", bytes([9, 16, 0, 1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be sRGB"):
        build_decoder(None)(path.read_bytes())


@pytest.mark.parametrize("exif", [b"", *MISTYPED_EXIF.values()], ids=["none", *MISTYPED_EXIF])
def test_mistyped_exif_tags(tmp_path, exif):
    path = save_image(tmp_path / "a.jpg", make_photo(), exif=exif)
    assert compute_difference(build_decoder(None)(path.read_bytes()), read_image(path)).max() <= 1


def assert_decodes_as_read_image(path, tolerance=1):
    actual, expected = build_decoder(None)(path.read_bytes()), read_image(path)
    assert actual.shape == expected.shape
    assert compute_difference(actual, expected).max() <= tolerance


def format_exif_text(exif):
    return f"\nexif\n{len(exif):8}\n" + "\n".join(textwrap.wrap(exif.hex(), 72)) + "\n"


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_png_is_upright_wherever_its_orientation_is_stored(tmp_path, orientation):
    pixels, exif = make_photo(channels=4), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    paths = [save_image(tmp_path / "chunk.png", pixels, exif=exif)]
    for is_compressed in (False, True):
        (info := PngInfo()).add_text("Raw profile type exif", format_exif_text(exif.tobytes()), is_compressed)
        paths.append(save_image(tmp_path / f"text_{is_compressed}.png", pixels, pnginfo=info))
    (info := PngInfo()).add_itxt("XML:com.adobe.xmp", f"<tiff:Orientation>{orientation}</tiff:Orientation>")
    paths.append(save_image(tmp_path / "xmp.png", pixels, pnginfo=info))
    data = paths[0].read_bytes()
    start, end = data.index(b"eXIf") - 4, data.index(b"IDAT") - 4
    paths.append(tmp_path / "after_pixels.png")
    paths[-1].write_bytes(data[:start] + data[end:-12] + data[start:end] + data[-12:])
    for path in paths:
        np.testing.assert_array_equal(STORED[orientation](build_decoder(None)(path.read_bytes()).numpy()), pixels)
        assert_decodes_as_read_image(path, 0)
    xmp = f'<x tiff:Orientation="{orientation}"/>'.encode()
    assert_decodes_as_read_image(save_image(tmp_path / "xmp.jpg", make_photo(), xmp=xmp))


@pytest.mark.parametrize("options", [{}, {"transparency": 0}])
@pytest.mark.parametrize(("mode", "bits"), [("1", 1), ("P", 1), ("P", 2), ("P", 4), ("P", 8)])
def test_pngs_of_under_eight_bits_keep_their_opacity(tmp_path, mode, bits, options):
    image = Image.fromarray(make_photo())
    (image.quantize(2**bits) if mode == "P" else image.convert(mode)).save(tmp_path / "a.png", bits=bits, **options)
    assert_decodes_as_read_image(tmp_path / "a.png", 0)


@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize(("suffix", "channels"), [("jpg", slice(3)), ("jpg", 0), ("png", slice(4)), ("png", 0)])
def test_icc_profiles_are_applied(tmp_path, name, suffix, channels):
    pixels = make_photo(64, 64, channels=4)[..., channels]
    assert_decodes_as_read_image(save_image(tmp_path / f"a.{suffix}", pixels, icc_profile=PROFILES[name]))


def test_display_p3_red_becomes_srgb_red(tmp_path):
    path = save_image(tmp_path / "a.png", np.uint8([[[234, 51, 35]]]), icc_profile=DISPLAY_P3)
    insert_png_chunk(path, b"cICP", bytes([12, 13, 0, 1]))
    assert compute_difference(build_decoder(None)(path.read_bytes()), [255, 0, 0]).max() <= 2


def test_colors_that_stock_ops_cannot_convert_are_refused(tmp_path):
    with_tables = DISPLAY_P3.replace(b"cprt", b"A2B0")
    cmyk = Image.fromarray(make_photo()).convert("CMYK")
    cmyk.save(tmp_path / "plain.jpg")
    assert_decodes_as_read_image(tmp_path / "plain.jpg")
    cmyk.save(tmp_path / "cmyk.jpg", icc_profile=with_tables.replace(b"RGB ", b"CMYK"))
    for path in (tmp_path / "cmyk.jpg", save_image(tmp_path / "a.png", icc_profile=with_tables)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="ICC profile has lookup tables"):
            build_decoder(None)(path.read_bytes())
    insert_png_chunk(path := save_image(tmp_path / "b.png"), b"cICP", bytes([12, 13, 0, 1]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="cICP"):
        build_decoder(None)(path.read_bytes())


@given(st.binary(max_size=60), st.integers(0, 400))
def test_corrupt_metadata_never_changes_the_pixel_count(content, position):
    profile, file = DISPLAY_P3, io.BytesIO()
    profile = profile[:position] + content + profile[position + len(content) :]
    Image.fromarray(make_photo()).save(file, "JPEG", exif=b"Exif\0\0" + content, icc_profile=profile)
    try:
        assert np.size(build_decoder(None)(file.getvalue())) == make_photo().size
    except tf.errors.InvalidArgumentError as error:
        assert "ICC profile" in error.message
