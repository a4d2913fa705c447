"""The SavedModel's decoder agrees with `read_image`, or refuses the request."""

from functools import cache

import numpy as np
import pytest

from pargan_tf import ParganError
from pargan_tf.compat import tf
from pargan_tf.data.images import read_image
from pargan_tf.serving.request_images import decode_image
from tests.helpers import compute_difference, make_photo, save_image
from tests.test_bit_depth import THERMAL_RANGE, scale_samples, write_samples
from tests.test_images import MISTYPED_EXIF, insert_png_chunk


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
