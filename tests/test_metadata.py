import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, PngImagePlugin
from PIL.TiffImagePlugin import IFDRational

from pargan_tf.media.image_io import write_image
from pargan_tf.media.metadata import read_kept_exif
from tests.fake_model import run_fake  # noqa: F401
from tests.helpers import make_photo, save_image

TAGS, IFD = ExifTags.Base, ExifTags.IFD
LOCATION = "48.8584N"
CREDITS = {TAGS.Artist: "José".encode(), TAGS.Copyright: "© 2026 Example".encode()}
CAPTURE = {TAGS.DateTimeOriginal: "2026:05:04 03:02:01", TAGS.ExposureTime: IFDRational(1, 250), TAGS.LensModel: "50mm"}
XMP = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
exif:GPSLatitude="{LOCATION}"><dc:creator><rdf:Seq><rdf:li>José</rdf:li></rdf:Seq></dc:creator>
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">© 2026 Example</rdf:li></rdf:Alt></dc:rights>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def make_exif():
    exif = Image.Exif()
    exif.update(CREDITS | {TAGS.Make: "Example", TAGS.Orientation: 6, TAGS.ImageDescription: LOCATION})
    exif[IFD.Exif] = CAPTURE | {TAGS.MakerNote: LOCATION.encode(), TAGS.UserComment: LOCATION.encode()}
    exif[IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (48.0, 51.0, 30.0), ExifTags.GPS.GPSMapDatum: LOCATION}
    return exif.tobytes()


def parse_credits(content):
    exif = Image.Exif()
    exif.load(content)
    return {tag: exif[tag].encode("latin-1") for tag in CREDITS if tag in exif}


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic", "avif"])
@pytest.mark.parametrize("image_format", ["png", "jpg"])
def test_translate_keeps_credits_and_capture_data_but_no_location(run_fake, suffix, image_format):  # noqa: F811
    source = save_image(Path(f"a.{suffix}"), exif=make_exif(), xmp=XMP)
    assert LOCATION.encode() in source.read_bytes()
    run_fake("translate", f"{source} --p night=1 --out out --format {image_format}")
    content = Path(f"out/a.{image_format}").read_bytes()
    with Image.open(source) as original, Image.open(io.BytesIO(content)) as result:
        exif = result.getexif()
        assert set(exif) == {*CREDITS, TAGS.Make, IFD.Exif} and exif.get_ifd(IFD.Exif) == CAPTURE
        assert all(exif[tag] == original.getexif()[tag] for tag in CREDITS)
    assert LOCATION.encode() not in content


def test_credits_are_read_from_xmp_iptc_and_png_text(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_text("Author", "José")
    text.add_text("Copyright", "© 2026 Example")
    iptc = b"".join(bytes([28, 2, key, 0, len(x)]) + x for key, x in zip((80, 116), CREDITS.values(), strict=True))
    resource = b"Photoshop 3.0\08BIM\4\4\0\0" + len(iptc).to_bytes(4) + iptc
    for path in (
        save_image(tmp_path / "xmp.jpg", xmp=XMP),
        save_image(tmp_path / "iptc.jpg", extra=b"\xff\xed" + (len(resource) + 2).to_bytes(2) + resource),
        save_image(tmp_path / "text.png", pnginfo=text),
    ):
        assert parse_credits(read_kept_exif(path)) == CREDITS, path.name
    assert read_kept_exif(save_image(tmp_path / "plain.jpg")) == b""


def test_exif_after_the_pixels_of_a_png_is_kept(tmp_path):
    content, chunk = save_image(tmp_path / "a.png").read_bytes(), io.BytesIO()
    PngImagePlugin.putchunk(chunk, b"eXIf", make_exif().removeprefix(b"Exif\0\0"))
    (tmp_path / "a.png").write_bytes(content[:-12] + chunk.getvalue() + content[-12:])
    assert parse_credits(read_kept_exif(tmp_path / "a.png")) == CREDITS


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@given(st.dictionaries(st.integers(6, len(make_exif()) - 1), st.integers(0, 255), min_size=1, max_size=8))
def test_damaged_exif_does_not_fail_the_image(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "damaged.jpg"
    save_image(path, exif=bytes(changes.get(index, byte) for index, byte in enumerate(make_exif())))
    write_image(path, make_photo(), read_kept_exif(path))
    with Image.open(path) as result:
        assert IFD.GPSInfo not in result.getexif() and TAGS.Orientation not in result.getexif()
