import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from pargan_tf import ParganError
from pargan_tf.data.images import read_image
from pargan_tf.data.scenes import render_scene
from pargan_tf.media.image_io import is_grayscale, is_image_file, read_upright_size, write_image
from tests.helpers import compute_difference, make_photo, save_image

# How an upright image is stored under each EXIF orientation.
STORED = {
    1: lambda x: x,
    2: np.fliplr,
    3: lambda x: np.rot90(x, 2),
    4: np.flipud,
    5: lambda x: x.swapaxes(0, 1),
    6: np.rot90,
    7: lambda x: np.rot90(x, 2).swapaxes(0, 1),
    8: lambda x: np.rot90(x, -1),
}


def save_turned(path, pixels, orientation, byte_order="<"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[0x010F], exif[0x0112] = "maker", orientation
    return save_image(path, np.ascontiguousarray(STORED[orientation](pixels)), exif=exif.tobytes(), quality=95)


def png_claiming(width, height):
    file = io.BytesIO()
    Image.new("RGB", (1, 1)).save(file, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + file.getvalue()[24:29]
    return file.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.getvalue()[33:]


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "heic", "avif", "tif"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(tmp_path, suffix, orientation):
    upright = make_photo(64, 96)
    path = tmp_path / f"a.{suffix}"
    if suffix == "tif":
        save_image(path, np.ascontiguousarray(STORED[orientation](upright)), tiffinfo={0x0112: orientation})
    else:
        save_turned(path, upright, orientation)
    assert compute_difference(read_image(path), upright).mean() < 4
    assert read_upright_size(path) == (96, 64)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("channel_count", [1, 3, 4])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiff_orientation_applies_to_every_sample_layout(tmp_path, dtype, channel_count, compression):
    upright = make_photo(channels=channel_count)
    for orientation, to_stored in STORED.items():
        samples = to_stored(upright).squeeze().astype(dtype) * dtype(np.iinfo(dtype).max // 255)
        tifffile.imwrite(tmp_path / "a.tif", samples, compression=compression, extratags=[(274, "H", 1, orientation)])
        difference = compute_difference(read_image(tmp_path / "a.tif"), upright)
        assert difference.max() == 0, orientation


def build_exif(*entries):
    """Big-endian EXIF from (tag, field type, count, four value bytes) entries. The rational 6/1 follows them."""
    directory = b"".join(struct.pack(">HHI4s", *entry) for entry in entries)
    return b"Exif\0\0MM\0*" + struct.pack(">IH", 8, len(entries)) + directory + struct.pack(">III", 0, 6, 1)


MISTYPED_EXIF = {
    "text resolution": build_exif((0x0112, 3, 1, b"\0\6"), (0x011A, 2, 3, b"72")),
    "float maker": build_exif((0x010F, 11, 1, b"\x3f\x80"), (0x0112, 3, 1, b"\0\6")),
    "byte orientation": build_exif((0x0112, 1, 1, b"\6")),
    "text orientation": build_exif((0x0112, 2, 2, b"6")),
    "long orientation": build_exif((0x0112, 4, 1, b"\0\0\0\6")),
    "rational orientation": build_exif((0x0112, 5, 1, struct.pack(">I", 26))),
}


@pytest.mark.parametrize("exif", MISTYPED_EXIF.values(), ids=MISTYPED_EXIF)
def test_mistyped_exif_tags_do_not_prevent_rotation(tmp_path, exif):
    upright = make_photo(64, 96)
    path = save_image(tmp_path / "a.jpg", np.rot90(upright), exif=exif, quality=95)
    assert compute_difference(read_image(path), upright).mean() < 4


def test_corrupt_exif_is_ignored(tmp_path):
    path = save_image(tmp_path / "a.png", make_photo(), exif=b"Exif\0\0not a TIFF header")
    np.testing.assert_array_equal(read_image(path), make_photo())


def test_images_are_recognised_by_suffix_or_content(tmp_path):
    formats = {"a.pgm": "PPM", "b.MPO": "MPO", "c": "JPEG", "frame.0001": "PNG", "d.jp2": "JPEG2000"}
    for name, image_format in formats.items():
        path = save_image(tmp_path / name, make_photo()[..., 0], format=image_format)
        assert is_image_file(path) and read_image(path).shape == (24, 32, 3)
    for name in ("README", "labels.txt", "P1"):
        (tmp_path / name).write_text("P1 is the first camera")
        assert not is_image_file(tmp_path / name)
    assert not is_image_file(tmp_path)


def test_is_grayscale_ignores_alpha_and_detects_one_colored_pixel():
    pixels = make_photo(channels=4)[..., [0, 0, 0, 3]]
    assert is_grayscale(pixels) and is_grayscale(pixels[..., 0])
    pixels[3, 4, 2] ^= 1
    assert not is_grayscale(pixels)


def test_tiff_pages_are_counted_without_thumbnails_and_masks(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(make_photo(6, 8), subfiletype=1)
        writer.write(make_photo())
        writer.write(np.ones((24, 32), bool), subfiletype=4, photometric="mask")
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif"), make_photo())
    tifffile.imwrite(tmp_path / "b.tif", np.stack([make_photo()] * 5))
    with pytest.raises(ParganError, match=r"b.tif.*5 pages.*separate file"):
        read_image(tmp_path / "b.tif")


def insert_png_chunk(path, name, content):
    data = path.read_bytes()
    chunk = struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))
    path.write_bytes(data[:33] + chunk + data[33:])


@pytest.mark.parametrize("suffix", ["heic", "avif", "png"])
@pytest.mark.parametrize(
    ("primaries", "transfer", "stored", "expected"),
    [
        (1, 13, (200, 100, 50), (200, 100, 50)),
        (12, 13, (234, 51, 35), (255, 0, 0)),  # sRGB red in Display P3.
        (9, 16, (97, 97, 97), (100, 100, 100)),  # BT.2408's 18% gray card, 26 cd/m², in PQ and in HLG.
        (9, 18, (97, 97, 97), (100, 100, 100)),
    ],
)
def test_cicp_color_is_converted_to_srgb(tmp_path, suffix, primaries, transfer, stored, expected):
    path, pixels = tmp_path / f"a.{suffix}", np.full((64, 64, 3), stored, np.uint8)
    save_image(path, pixels, quality=100, color_primaries=primaries, transfer_characteristics=transfer)
    if suffix == "png":
        insert_png_chunk(path, b"cICP", bytes([primaries, transfer, 0, 1]))
    elif suffix == "avif":
        head, marker, tail = path.read_bytes().partition(b"colrnclx")
        path.write_bytes(head + marker + struct.pack(">HH", primaries, transfer) + tail[4:])
    assert compute_difference(read_image(path), expected).max() <= (8 if primaries == 12 else 2)


def test_palette_gray_and_cmyk(tmp_path):
    palette = Image.fromarray(np.array([[0, 1]], np.uint8))
    palette.putpalette([10, 20, 30, 200, 100, 0])
    palette.save(tmp_path / "p.png", transparency=0)
    assert read_image(tmp_path / "p.png").tolist() == [[[10, 20, 30, 0], [200, 100, 0, 255]]]
    Image.new("LA", (1, 1), (70, 9)).save(tmp_path / "la.png")
    assert read_image(tmp_path / "la.png").tolist() == [[[70, 70, 70, 9]]]
    Image.new("CMYK", (8, 8), (255, 0, 0, 0)).save(tmp_path / "c.jpg")
    assert compute_difference(read_image(tmp_path / "c.jpg"), [0, 255, 255]).max() < 3


def test_profiles_are_applied_and_broken_ones_ignored(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"tmp_").replace(b"bXYZ", b"rXYZ").replace(b"tmp_", b"bXYZ")
    pixels = make_photo(channels=4)
    swapped = read_image(save_image(tmp_path / "a.png", pixels, icc_profile=red_and_blue_swapped))
    assert compute_difference(swapped, pixels[..., [2, 1, 0, 3]]).max() <= 1
    np.testing.assert_array_equal(read_image(save_image(tmp_path / "b.png", pixels, icc_profile=b"junk")), pixels)


def test_bad_files_are_named(tmp_path):
    whole = save_image(tmp_path / "a.jpg", make_photo(200, 200)).read_bytes()
    cases = [(whole[:1500], "truncated"), (b"", "not an image"), (png_claiming(12000, 12000), "120 megapixels")]
    for content, cause in cases:
        (tmp_path / "bad.jpg").write_bytes(content)
        with pytest.raises(ParganError, match=f"bad.jpg.*{cause}"):
            read_image(tmp_path / "bad.jpg")


def test_transparency_is_not_dropped_silently(tmp_path):
    with pytest.raises(ParganError, match="--format png"):
        write_image(tmp_path / "a.jpg", make_photo(channels=4))
    assert not list(tmp_path.iterdir())


def test_scenes_change_continuously_with_each_amount():
    summer = render_scene(3, 48)
    for condition in ("winter", "night", "rain"):
        changes = [
            compute_difference(render_scene(3, 48, **{condition: level}), summer).mean() for level in (0, 0.25, 0.5, 1)
        ]
        assert changes[0] == 0 and (np.diff(changes) > 1).all()


def test_every_kind_of_file_comes_back_unchanged_at_zero(tmp_path, pargan):
    photo, exif = Image.fromarray(make_photo(channels=4)), Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "in").mkdir()
    modes = {"png": "1 L LA P RGBA", "jpg": "L CMYK", "webp": "RGBA", "avif": "RGB", "heic": "RGB", "tif": "CMYK"}
    for suffix, names in modes.items():
        for mode in names.split():
            photo.convert(mode).save(tmp_path / f"in/{suffix}_{mode}.{suffix}", exif=exif.tobytes())
    save_image(tmp_path / "in/deep.png", make_photo()[..., 0].astype(np.uint16) * 257, exif=exif)
    files = sorted((tmp_path / "in").iterdir())
    assert "12 written" in pargan("translate", "builtin:night", *files, "--p", "night=0", "--out", tmp_path / "out")
    for file in files:
        result = read_image(tmp_path / "out" / f"{file.stem}.png")
        assert result.shape[:2] == (32, 24)
        np.testing.assert_array_equal(result, read_image(file))
