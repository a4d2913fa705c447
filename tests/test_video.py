from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

import pargan_tf
from benchmarks.quality.flicker import measure_flicker, simulate_pan
from pargan_tf.inference.relighting import relight_pixels
from pargan_tf.inference.temporal_filter import TemporalFilter
from pargan_tf.jobs.video import translate_video
from pargan_tf.media.video_reader import ACCURATE
from tests.helpers import compute_difference, make_photo

pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning:pargan_tf")

RATE = Fraction(30000, 1001)


def write_clip(path, frames, rotation=0):
    webm = path.suffix == ".webm"
    with av.open(str(path), "w") as writer:
        video = writer.add_stream("libvpx-vp9" if webm else "libx264", RATE, {"crf": "8"})
        encoder = video.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = "yuv444p" if encoder.width % 2 else "yuv420p"
        if rotation:
            video.set_display_rotation(rotation)
        audio = writer.add_stream("libopus" if webm else "aac", 48000, layout="mono")
        for frame in frames:
            writer.mux(video.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        tone = av.AudioFrame.from_ndarray(
            np.sin(np.arange(14400, dtype=np.float32) / 9)[None], format="fltp", layout="mono"
        )
        tone.sample_rate, tone.pts = 48000, 0
        writer.mux([*video.encode(), *audio.encode(tone), *audio.encode()])
    return path


def read_clip(path):
    with av.open(str(path)) as reader:
        frames, rate = list(reader.decode(video=0)), reader.streams.video[0].guessed_rate
    with av.open(str(path)) as reader:
        audio = [bytes(packet) for packet in reader.demux(audio=0)]
    times = sorted(round(frame.time - frames[0].time, 3) for frame in frames)
    return [frame.to_ndarray(format="rgb24", interpolation=ACCURATE) for frame in frames], (
        rate,
        times,
        frames[0].rotation,
        audio,
    )


@pytest.mark.parametrize(
    ("name", "size", "rotation"),
    [
        ("a.mp4", (144, 192), 0),
        pytest.param("a.MOV", (143, 191), -90, marks=pytest.mark.slow),
        ("a.mkv", (143, 191), 0),
        ("a.webm", (144, 192), 0),
        ("a.avi", (144, 192), 0),
    ],
)
def test_a_ramp_keeps_timing_rotation_audio_and_color(tmp_path, pargan, request, name, size, rotation):
    location = request.getfixturevalue("fast_model") if rotation else "builtin:night"  # Only a network has an up.
    source = write_clip(tmp_path / name, [make_photo(*size)] * 9, rotation)
    pargan("translate", location, source, "--p", "night=0:0.4", "--out", tmp_path / "out")
    (before, expected_metadata), (after, metadata) = read_clip(source), read_clip(tmp_path / "out" / name.lower())
    assert metadata == expected_metadata and expected_metadata[2] == rotation
    model, turns = pargan_tf.load(location), rotation // 90
    for index in (0, 4, 8):
        expected = np.rot90(model.translate(np.rot90(before[index], turns), {"night": index / 20}), -turns)
        assert compute_difference(after[index], expected).mean() < 3
    assert compute_difference(after[8], before[8]).mean() > 6  # Twice the tolerance, so the check above can fail.


def write_frames(path, frames, codec="libx264", timestamps=None, matrix=None, audio=None, muxer=None, **properties):
    """Encode `av.VideoFrame`s at 25 frames a second. `properties` are set on the codec context."""
    with av.open(str(path), "w", muxer) as writer:
        stream = writer.add_stream(codec, 25, {"crf": "4"} if codec == "libx264" else {})
        size = {"width": frames[0].width, "height": frames[0].height, "pix_fmt": frames[0].format.name}
        for name, value in (size | properties).items():
            setattr(stream.codec_context, name, value)
        stream.set_display_matrix(matrix)
        audio_stream = audio and writer.add_stream(audio, 48000, layout="mono")
        for timestamp, frame in zip(timestamps or range(len(frames)), frames, strict=True):
            frame.pts, frame.time_base = timestamp, Fraction(1, 25)
            writer.mux(stream.encode(frame))
        writer.mux(stream.encode())
        if audio:
            tone = np.sin(np.arange(22050, dtype=np.float32) / 9)[None] / 2
            frame = av.AudioFrame.from_ndarray(tone, format="fltp", layout="mono")
            frame.sample_rate, frame.pts = 44100, 0
            writer.mux([*audio_stream.encode(frame), *audio_stream.encode()])
    return path


def make_frame(pixels, pixel_format="yuv420p", **options):
    frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
    return frame.reformat(format=pixel_format, interpolation=ACCURATE, dst_color_range="MPEG", **options)


def run_identity_model(source, input_range=None):
    """Translate with a model that changes nothing. Returns the output path and the model's inputs and p values."""
    inputs, values = [], []

    def translate(pixels, p):
        inputs.append(pixels)
        values.append(p["night"])
        return pixels

    config = SimpleNamespace(input_range=input_range)
    model = SimpleNamespace(
        config=config,
        parameters=None,
        capabilities=SimpleNamespace(has_maps=False),
        check_size=lambda *_: None,
        translate=translate,
    )
    destination = source.with_stem("result")
    translate_video(model, source, destination, {"night": 0}, {"night": 1})
    return destination, inputs, values


def decode_frames(path):
    with av.open(str(path)) as reader:
        return list(reader.decode(video=0))


def render_displayed(frame):
    """Apply the display matrix to each pixel's coordinates, as ISO 14496-12 defines it."""
    pixels = frame.to_ndarray(format="rgb24", interpolation=ACCURATE)
    side_data = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (1, 0, 0, 0, 1) if side_data is None else np.frombuffer(side_data, np.int32)[:5] >> 16
    y, x = np.indices(pixels.shape[:2])
    rows, columns = b * x + d * y, a * x + c * y
    displayed = np.zeros((np.ptp(rows) + 1, np.ptp(columns) + 1, 3), np.uint8)
    displayed[rows - rows.min(), columns - columns.min()] = pixels
    return displayed


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("signs", [(1, 1), (-1, 1), (1, -1), (-1, -1)])
def test_every_display_matrix_is_applied_and_kept(tmp_path, suffix, transposed, signs):
    first, second = (sign << 16 for sign in signs)
    matrix = [*((0, first, 0, second, 0) if transposed else (first, 0, 0, 0, second)), 0, 0, 0, 1 << 30]
    source = write_frames(tmp_path / f"a.{suffix}", [make_frame(make_photo(96, 128))], matrix=matrix)
    destination, inputs, _ = run_identity_model(source)
    expected = render_displayed(decode_frames(source)[0])
    np.testing.assert_array_equal(inputs[0], expected)
    assert compute_difference(render_displayed(decode_frames(destination)[0]), expected).mean() < 4


@pytest.mark.parametrize(("codec", "b_frame_count"), [("mpeg4", 0), ("libx264", 0), ("ffv1", 0), ("libx264", 2)])
def test_an_avi_with_dropped_frames_keeps_its_timing(tmp_path, codec, b_frame_count):
    frames = [make_frame(make_photo(48, 64) // 2 + 10 * index) for index in range(8)]
    timestamps = [0, 1, 2, 10, 11, 30, 48, 49]
    source = write_frames(tmp_path / "a.avi", frames, codec, timestamps, max_b_frames=b_frame_count)
    destination, inputs, values = run_identity_model(source)
    timing = []
    for path in (source, destination):
        with av.open(str(path)) as reader:
            timing.append((reader.duration, [packet.dts for packet in reader.demux() if packet.size]))
    assert timing[0] == timing[1] and timing[0][0] > 1e6
    assert values == pytest.approx(np.divide(timing[0][1], timing[0][1][-1]))
    assert (np.diff([pixels.mean() for pixels in inputs]) > 5).all()


def test_an_avi_that_ends_with_dropped_frames_keeps_its_duration(tmp_path):
    source = write_frames(tmp_path / "a.avi", [make_frame(make_photo(48, 64))] * 2, "ffv1", [0, 49])
    head, marker, tail = source.read_bytes().rpartition(b"00dc")  # Empty the last entry of the index.
    source.write_bytes(head + marker + tail[:8] + bytes(4))
    with av.open(str(run_identity_model(source)[0])) as reader:
        assert reader.duration == 2e6


@pytest.mark.parametrize(
    ("size", "matrix", "tag"),
    [((720, 1280), "ITU709", 2), ((480, 640), "ITU601", 2), ((720, 1280), "ITU601", 6), ((48, 64), "ITU709", 1)],
)
def test_the_yuv_matrix_is_the_tag_or_else_follows_the_frame_size(tmp_path, size, matrix, tag):
    frame = make_frame(np.full((*size, 3), (29, 200, 29), np.uint8), dst_colorspace=matrix)
    frame.colorspace = tag
    destination, inputs, _ = run_identity_model(write_frames(tmp_path / "a.mp4", [frame], colorspace=tag))
    assert compute_difference(inputs[0], (29, 200, 29)).max() <= 2
    assert compute_difference(render_displayed(decode_frames(destination)[0]), (29, 200, 29)).max() <= 3


@pytest.mark.parametrize(("transfer", "reference_white"), [(16, 148), (18, 191)])
def test_hdr_is_tone_mapped_and_tagged_as_sdr(tmp_path, transfer, reference_white):
    # BT.2408: an 18% gray card is at 38% of the PQ and HLG signal range, and reference white at 58% and 75%.
    pixels = np.array([97, reference_white, 230], np.uint8).repeat(32)[None, :, None].repeat(32, 0).repeat(3, 2)
    frame = make_frame(pixels, "yuv420p10le", dst_colorspace="BT2020")
    source = write_frames(tmp_path / "a.mov", [frame], colorspace=9, color_primaries=9, color_trc=transfer)
    destination, inputs, _ = run_identity_model(source)
    gray_card, white, highlight = inputs[0][16, 16::32]
    assert compute_difference([gray_card, white], [[100], [225]]).max() <= 3 and highlight.min() > 235
    (result,) = decode_frames(destination)
    assert (result.colorspace, result.color_primaries, result.color_trc) == (1, 1, 1)
    assert compute_difference(render_displayed(result), inputs[0]).mean() < 2


@pytest.mark.parametrize(("pixel_format", "channel_count"), [("gray16le", 1), ("gbrp16le", 3), ("gray14le", 1)])
def test_thermal_video_requires_input_range(tmp_path, pixel_format, channel_count):
    expected = make_photo(48, 70, channels=channel_count)
    samples = np.rint(6700 + expected / 255 * 400).astype(np.uint16).squeeze()
    frames = [av.VideoFrame.from_ndarray(values, format=pixel_format) for values in (samples * 0, samples)]
    source = write_frames(tmp_path / "a.mkv", frames, "ffv1")
    with pytest.raises(pargan_tf.ParganError, match=r"a.mkv.*input_range"):
        run_identity_model(source)
    assert compute_difference(run_identity_model(source, (6700, 7100))[1][1], expected).max() == 0


@pytest.mark.parametrize(
    ("name", "muxer", "codec", "expected_codec"),
    [
        ("a.m4v", "mp4", "mp3", "mp3"),
        ("a.webm", "matroska", "aac", "opus"),
        ("a.webm", "matroska", "pcm_s16le", "opus"),
        ("a.mov", "mp4", "flac", "aac"),
        ("a.mp4", "mov", "pcm_mulaw", "aac"),
        ("a.avi", "avi", "pcm_s16le", "pcm_s16le"),
    ],
)
def test_audio_is_copied_or_else_transcoded(tmp_path, name, muxer, codec, expected_codec):
    frames = [make_frame(make_photo(48, 64)) for _ in range(12)]
    destination, _, _ = run_identity_model(write_frames(tmp_path / name, frames, audio=codec, muxer=muxer))
    with av.open(str(destination)) as reader:
        assert reader.streams.audio[0].codec_context.codec.canonical_name == expected_codec
        assert sum(frame.samples / frame.sample_rate for frame in reader.decode(audio=0)) == pytest.approx(
            0.5, abs=0.06
        )
    assert len(decode_frames(destination)) == 12


@pytest.mark.parametrize(
    ("name", "muxer", "codec", "audio", "expected_name", "expected_audio"),
    [
        ("a.ts", "mpegts", "libx264", "aac", "a.ts", "aac"),
        ("a.MTS", "mpegts", "libx264", "ac3", "a.mts", "ac3"),
        ("a.m2ts", "mpegts", "mpeg2video", "ac3", "a.m2ts", "ac3"),
        ("a.mts", "mov", "libx264", "pcm_s16le", "a.mts", "aac"),
        ("a.3gp", "3gp", "mpeg4", "aac", "a.3gp", "aac"),
        ("a.MPG", "vob", "mpeg2video", "ac3", "a.mp4", "ac3"),
        ("a.mxf", "mxf", "mpeg2video", "pcm_s16le", "a.mp4", "aac"),
        ("a.flv", "flv", "libx264", "aac", "a.mp4", "aac"),
        ("a.wmv", "asf", "wmv2", "pcm_mulaw", "a.mp4", "aac"),
        ("a.h264", "h264", "libx264", None, "a.mp4", None),
    ],
)
def test_camera_containers_are_found_and_translated(
    tmp_path, pargan, name, muxer, codec, audio, expected_name, expected_audio
):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/script.ts").write_text("export const count = 1;")
    frames = [make_frame(np.full((48, 64, 3), 200, np.uint8)) for _ in range(12)]
    write_frames(tmp_path / "in" / name, frames, codec, audio=audio, muxer=muxer)
    printed = pargan("translate", "builtin:night", tmp_path / "in", "--p", "night=0:1", "--out", tmp_path / "out")
    results = decode_frames(tmp_path / "out" / expected_name)
    assert "1 written" in printed and np.diff([frame.time for frame in results]) == pytest.approx([0.04] * 11)
    assert [render_displayed(results[index]).mean() for index in (0, -1)] == pytest.approx([200, 55], abs=4)
    with av.open(str(tmp_path / "out" / expected_name)) as reader:
        assert [stream.codec_context.name for stream in reader.streams.audio] == [expected_audio] * bool(audio)


def test_a_transport_stream_may_be_cut_at_any_byte_but_not_restart(tmp_path):
    frames = [make_frame(make_photo(48, 64, seed)) for seed in range(30)]
    content = write_frames(tmp_path / "a.ts", frames, gop_size=10).read_bytes()
    (tmp_path / "a.ts").write_bytes(content[len(content) // 6 : -301])
    destination, inputs, values = run_identity_model(tmp_path / "a.ts")
    assert len(decode_frames(destination)) == len(inputs) >= 19 and (values[0], values[-1]) == (0, 1)
    (tmp_path / "a.ts").write_bytes(content * 2)
    with pytest.raises(pargan_tf.ParganError, match="restart at frame 30"):
        run_identity_model(tmp_path / "a.ts")


def test_interlaced_video_becomes_progressive(tmp_path):
    frames = []
    for index in range(6):
        pixels = np.zeros((48, 96, 3), np.uint8)
        pixels[0::2, : 12 * index + 6], pixels[1::2, : 12 * index + 12] = 200, 200  # An edge moves between fields.
        frames.append(make_frame(pixels))
    source = write_frames(tmp_path / "a.mts", frames, options={"crf": "4", "flags": "+ildct"})
    destination, inputs, _ = run_identity_model(source)
    assert [frame.pts - decode_frames(destination)[0].pts for frame in decode_frames(destination)] == [
        *range(0, 21600, 3600)
    ]
    combing = [
        np.abs(np.diff(x.astype(int), axis=0)).mean() for x in (render_displayed(decode_frames(source)[3]), inputs[3])
    ]
    assert combing[1] < 0.1 * combing[0]


def add_subtitles(source, destination, codec, texts, tags):
    """Remux `source` with `tags`, and with one subtitle stream for each text."""
    with av.open(str(source)) as reader, av.open(str(destination), "w") as writer:
        writer.metadata.update(tags)
        video = writer.add_stream_from_template(reader.streams.video[0])
        streams = [writer.add_mux_stream(codec) for _ in texts]
        for stream, text in zip(streams, texts, strict=True):
            packet = av.Packet(len(text).to_bytes(2) + text if codec == "mov_text" else text)
            packet.stream, packet.time_base, packet.pts, packet.dts, packet.duration = stream, Fraction(1, 25), 0, 0, 3
            writer.mux(packet)
        for packet in (packet for packet in reader.demux(video=0) if packet.size):
            packet.stream = video
            writer.mux(packet)
    return destination


@pytest.mark.parametrize(("suffix", "codec"), [("mkv", "subrip"), ("mp4", "mov_text"), ("mov", "mov_text")])
def test_subtitles_and_credits_are_kept_but_no_location(tmp_path, capsys, suffix, codec):
    plain = write_frames(tmp_path / "plain.mp4", [make_frame(make_photo(48, 64)) for _ in range(4)], max_b_frames=0)
    tags = {"copyright": "© Example", "artist": "José", "creation_time": "2026-05-04T03:02:01.000000Z"}
    private_tags = {"location": "+48.8584+002.2945/", "comment": "48.8584"}
    texts = [b"Turn left", b"[iso: 100] 48.8584 2.2945", "N48°51'30".encode()]
    destination = run_identity_model(add_subtitles(plain, tmp_path / f"a.{suffix}", codec, texts, tags | private_tags))[
        0
    ]
    with av.open(str(destination)) as reader:
        kept = {key.lower(): value for key, value in reader.metadata.items()}
        assert tags.items() <= kept.items() and not private_tags.keys() & kept.keys()
        (stream,) = reader.streams.subtitles
        assert bytes(next(reader.demux(stream))).endswith(texts[0])
    assert b"48.8584" not in destination.read_bytes()
    assert capsys.readouterr().err.count("may give a location") == 2


def test_a_broken_video_is_named(tmp_path, pargan):
    (tmp_path / "a.mp4").write_bytes(b"junk" * 99)
    assert "a.mp4" in pargan(
        "translate", "builtin:night", tmp_path / "a.mp4", "--p", "night=1", "--out", tmp_path / "out", expect=1
    )
    assert not list((tmp_path / "out").glob("*.mp4"))


@pytest.mark.slow
def test_the_temporal_filter_lowers_flicker_and_resets_at_a_cut(fast_model):
    model, p = pargan_tf.load(fast_model), {"night": 0.5}
    frames, temporal_filter = simulate_pan(make_photo(128, 240), 24), TemporalFilter(model)
    assert measure_flicker([temporal_filter(frame, p) for frame in frames]) < 0.8 * measure_flicker(
        [model.translate(frame, p) for frame in frames]
    )
    cut = make_photo(*frames[0].shape[:2], seed=5)
    assert compute_difference(temporal_filter(cut, p), model.translate(cut, p)).mean() < 0.5


@pytest.mark.slow
@pytest.mark.parametrize("grayscale", [False, True])
def test_relight_pixels_matches_the_generator_at_any_size(fast_model, grayscale):
    model, p = pargan_tf.load(fast_model), {"night": 0.7, "rain": 0.4}
    model.generator.grayscale = grayscale
    for size in ((1, 1), (9, 20), (150, 333), (70, 33)):
        encoding = model.encode(pixels := make_photo(*size))
        actual = relight_pixels(pixels, model.compute_maps(encoding, p), grayscale)
        difference = compute_difference(actual, model.decode(encoding, p))
        assert difference.max() <= 1 and difference.mean() < 0.01
