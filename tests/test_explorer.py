"""The explorer, in headless Chromium."""

import io
import os
import re
import signal
import socket
import subprocess
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import expect

import pargan_tf
from pargan_tf.config.parameters import Parameters
from pargan_tf.data.images import read_image
from pargan_tf.evaluation.figures import grids
from pargan_tf.explorer.sample import load_sample
from pargan_tf.explorer.session import Inputs, Renderer, Session, format_result_name
from tests.fake_translator import LinearTranslator, StyledTranslator
from tests.helpers import (
    build_command,
    compute_difference,
    make_photo,
    make_tiny_config,
    save_image,
    write_random_model,
)
from tests.test_images import save_turned

MARKUP = "<b>night"
expect.set_options(timeout=60_000)


def darken_pixels(pixels, night):
    return np.rint(pixels[..., :3] * (1 - night)).astype(np.uint8)


class FakeTranslator:
    """Darkens images. `translate` blocks while `may_finish` is clear, and `decode` while `may_decode` is."""

    has_style = False

    def __init__(self, names):
        self.config, self.parameters = make_tiny_config(), Parameters.for_targets(names)
        self.capabilities = SimpleNamespace(is_scale_invariant=True)
        self.has_started, self.may_finish = threading.Event(), threading.Event()
        self.may_decode = threading.Event()
        self.may_finish.set()
        self.may_decode.set()

    def check_size(self, height, width):
        if height > 400:
            raise pargan_tf.ParganError("The height is over this model's limit.")

    def encode(self, pixels):
        return pixels

    def decode(self, encoding, p):
        assert self.may_decode.wait(120)
        return darken_pixels(encoding, np.mean(list(self.parameters.complete(p).values())))

    def iter_sweep(self, pixels, ps):
        return (np.dstack([self.decode(pixels, p), pixels[..., 3:]]) for p in ps)

    def translate(self, pixels, p):
        self.has_started.set()
        assert self.may_finish.wait(120)
        return np.dstack([self.decode(pixels, p), pixels[..., 3:]])


@pytest.fixture
def server(tmp_path, monkeypatch, request):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path))
    monkeypatch.setenv("GRADIO_ANALYTICS_ENABLED", "False")
    from pargan_tf.explorer.app import build_page, launch_page

    names = getattr(request, "param", ["night"])
    model = StyledTranslator() if names == "styled" else FakeTranslator(names)
    blocks = build_page(model, tmp_path)
    yield SimpleNamespace(model=model, url=launch_page(blocks))
    if isinstance(model, FakeTranslator):
        model.may_finish.set()
        model.may_decode.set()
    blocks.close(verbose=False)


def upload_photo(page, path):
    """Choose the file and wait for the page to show it, or its error."""
    expect(page.locator("#status")).not_to_contain_text("Loading")
    page.locator("#upload input[type=file]").set_input_files(path)
    expect(page.locator("#status")).to_contain_text(re.compile(f"{re.escape(path.name)}|limit"))


def drop_photo(page, path, selector):
    transfer = page.evaluate_handle(
        """([bytes, name]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            return transfer;
        }""",
        [list(path.read_bytes()), path.name],
    )
    page.dispatch_event(selector, "dragover", {"dataTransfer": transfer})
    expect(page.locator("body.drop-target")).to_have_count(1)
    page.dispatch_event(selector, "drop", {"dataTransfer": transfer})
    expect(page.locator("#status")).to_contain_text(path.name)


def fetch_preview(page, selector="#view img"):
    return np.asarray(Image.open(io.BytesIO(page.request.get(page.locator(selector).last.get_attribute("src")).body())))


def set_value(page, value, selector="input[type=range]"):
    """Set the first parameter and wait for the next preview."""
    image = page.locator("#view img").last
    previous_url = image.get_attribute("src")
    page.locator(selector).first.fill(value)
    expect(image).not_to_have_attribute("src", previous_url)


def start_render(page):
    page.get_by_role("button", name="Make a full-size PNG").click()


def download_result(page):
    with page.expect_download() as download:
        page.locator("#download a[download]").click()
    return download.value.suggested_filename, read_image(download.value.path())


@pytest.mark.slow
def test_tabs_with_the_same_file_name_download_their_own_result(tmp_path, server, open_page):
    tabs = {save_image(tmp_path / name / "image.jpg"): open_page(server.url) for name in ("first", "second")}
    for path, page in tabs.items():
        upload_photo(page, path)
        set_value(page, "0.5")
        start_render(page)
        page.locator("#download a[download]").wait_for()
    for path, page in tabs.items():
        name, pixels = download_result(page)
        assert name == "image_night=0.5-translated.png"
        np.testing.assert_array_equal(pixels, darken_pixels(read_image(path), 0.5))


@pytest.mark.parametrize("changed_input", ["slider", "photo"])
@pytest.mark.slow
def test_a_result_is_offered_only_for_the_current_inputs(tmp_path, server, open_page, changed_input):
    page, path, night = open_page(server.url), save_image(tmp_path / "first" / "image.png"), 0.5
    upload_photo(page, path)
    set_value(page, "0.5")
    server.model.may_finish.clear()
    start_render(page)
    while not server.model.has_started.is_set():
        page.wait_for_timeout(20)
    expect(page.get_by_role("button", name="Translating…")).to_be_disabled()
    if changed_input == "slider":
        set_value(page, str(night := 0.25))
    else:
        upload_photo(page, path := save_image(tmp_path / "second" / "other.png"))
    preview = page.locator("#view img").last
    url_during_render = preview.get_attribute("src")
    server.model.may_finish.set()
    expect(preview).not_to_have_attribute("src", url_during_render)  # The end of a render updates both outputs.
    assert page.locator("a[download]:visible").count() == 0

    start_render(page)
    name, pixels = download_result(page)
    assert name == f"{path.stem}_night={night}-translated.png"
    np.testing.assert_array_equal(pixels, darken_pixels(read_image(path), night))
    set_value(page, "0.9")
    expect(page.locator("#download a[download]")).to_be_hidden()


@pytest.mark.slow
def test_alpha_invalid_numbers_and_rejected_photos(tmp_path, server, open_page, capfd):
    page, pixels = open_page(server.url), make_photo(channels=4)
    upload_photo(page, save_image(tmp_path / "alpha.png", pixels))
    set_value(page, "0.5")
    np.testing.assert_array_equal(fetch_preview(page), np.dstack([darken_pixels(pixels, 0.5), pixels[..., 3]]))
    assert page.locator("#view a[download]").count() == 0
    for text, night in (("7", 1), ("", 0)):
        set_value(page, text, "input[type=number]")
        np.testing.assert_array_equal(fetch_preview(page)[..., :3], darken_pixels(pixels, night))

    (tmp_path / "notes.jpg").write_text("text")
    upload_photo(page, tmp_path / "notes.jpg")
    expect(page.get_by_text("Cannot read notes.jpg: it is not an image.")).to_be_visible()
    start_render(page)
    expect(page.get_by_text("Cannot read notes.jpg: it is not an image.")).to_have_count(2)
    expect(page.get_by_role("button", name="Make a full-size PNG")).to_be_enabled()
    upload_photo(page, save_image(tmp_path / "tall.png", make_photo(401, 8)))
    expect(page.get_by_text("over this model's limit")).to_be_visible()
    assert page.locator("#view img").count() == 0 and not server.model.has_started.is_set()
    assert "Traceback" not in "".join(capfd.readouterr())


@pytest.mark.parametrize("server", [["night", "rain", "fog"]], indirect=True)
@pytest.mark.slow
def test_sample_drop_progress_and_grid(tmp_path, server, open_page):
    page, model = open_page(server.url), server.model
    assert compute_difference(fetch_preview(page), load_sample(model.config)).mean() < 3
    for name, selector in (("first.png", "#view"), ("second.png", "body")):
        pixels = make_photo(channels=4)
        drop_photo(page, save_image(tmp_path / name, pixels), selector)
        np.testing.assert_array_equal(fetch_preview(page), pixels)

    drop_photo(page, save_image(tmp_path / "white.png", white := np.full((128, 128, 3), 255, np.uint8)), "body")
    set_value(page, "0.9")
    model.may_decode.clear()
    page.get_by_text("Grid: rain × fog").click()
    expect(page.locator("#status .progress-text")).to_be_in_viewport(ratio=1)  # to_be_visible ignores clipping.
    model.may_decode.set()
    expected = grids(model, [white], ["rain", "fog"], base={"night": 0.9})
    assert compute_difference(fetch_preview(page, "#grid img"), expected).mean() < 2
    expect(page.locator("#status .progress-text")).to_be_hidden()
    page.get_by_label("Before and after").first.check()
    expect(page.locator("#view img").last).to_be_visible()
    expect(page.locator("#grid")).to_be_hidden()


@pytest.mark.slow
def test_seven_tabs_stay_responsive(server, open_page):
    """A browser opens at most six connections to a server."""
    pages = []
    for _ in range(7):
        pages.append(open_page(server.url))
        expect(pages[-1].locator("#status")).to_contain_text("sample.png")
    set_value(pages[0], "1")
    assert fetch_preview(pages[0]).max() == 0


@pytest.mark.slow
def test_a_dropped_directory_is_named(tmp_path, server, open_page, capfd):
    page, directory = open_page(server.url), save_image(tmp_path / "<b>photos" / "a.png").parent
    expect(page.locator("#status")).to_contain_text("sample.png")
    devtools, data = (
        page.context.new_cdp_session(page),
        {"items": [], "files": [str(directory)], "dragOperationsMask": 1},
    )
    for event_type in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": event_type, "x": 700, "y": 300, "data": data})
    expect(page.get_by_text("<b>photos is a directory")).to_be_in_viewport()
    upload_photo(page, directory / "a.png")
    expect(page.locator("#drop-error")).to_have_count(0)
    assert "Traceback" not in "".join(capfd.readouterr())


@pytest.mark.parametrize("server", ["styled"], indirect=True)
@pytest.mark.slow
def test_a_style_photo_applies_to_the_preview_and_the_download(tmp_path, server, open_page):
    page, pixels = open_page(server.url), make_photo(channels=4)
    upload_photo(page, save_image(tmp_path / "तस्वीर.png", pixels))
    set_value(page, "1")
    drop_photo(page, style := save_image(tmp_path / "dark.png", make_photo(seed=1) // 4), "#style")
    plain, styled = (server.model.translate(pixels, {"night": 1}, style=photo) for photo in (None, style))
    assert compute_difference(plain, styled).mean() > 3
    np.testing.assert_array_equal(fetch_preview(page), styled)
    start_render(page)
    name, result = download_result(page)
    assert name == "तस्वीर_night=1_rain=0_like=dark-translated.png"
    np.testing.assert_array_equal(result, styled)

    page.get_by_text("Use the mean style").click()
    expect(page.locator("#status p")).to_have_text("तस्वीर.png")
    np.testing.assert_array_equal(fetch_preview(page), plain)
    expect(page.locator("#download a[download]")).to_be_hidden()
    (tmp_path / "notes.jpg").write_text("text")
    drop_photo(page, tmp_path / "notes.jpg", "#style")
    expect(page.locator("#status p")).to_have_text("Cannot read notes.jpg: it is not an image.")


def test_the_grid_hides_the_erased_part_of_a_photo(tmp_path):
    renderer, grids_of_photos = Renderer(LinearTranslator(), tmp_path), []
    for level in (0, 200):
        pixels = np.dstack([make_photo(200, 200), np.full((200, 200), 255, np.uint8)])
        pixels[:, 100:, 3], pixels[:, 110:, :3] = 0, level
        inputs = Inputs(str(save_image(tmp_path / f"{level}.png", pixels)), {})
        grids_of_photos.append(read_image(renderer.render_grid(Session(), inputs, ("night", "rain"))))
    np.testing.assert_array_equal(*grids_of_photos)


def test_a_busy_port_is_reported_before_the_model_loads(pargan):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        printed = pargan("explore", "absent", "--port", port, expect=1)
    assert f"Cannot use port {port}" in printed and "--port" in printed


@pytest.mark.parametrize("stem", ["तस्वीर", "ภาพถ่าย", "عکس\u200cها", "cafe\u0301", "写真、夜"])
def test_result_names_keep_every_script(stem):
    assert format_result_name(stem, {"night": 1}) == f"{stem}_night=1-translated.png"


def test_the_sample_is_a_held_out_photo_if_the_data_is_readable(tmp_path):
    save_image(tmp_path / "day/train/a.png")
    config, path = make_tiny_config(data=tmp_path), save_image(tmp_path / "day/test/b.png")
    np.testing.assert_array_equal(load_sample(config), read_image(path))
    path.write_text("text")
    for data in (tmp_path, tmp_path / "absent"):
        np.testing.assert_array_equal(load_sample(make_tiny_config(data=data)), load_sample(make_tiny_config()))


@given(st.text(max_size=300), st.text(max_size=12), st.floats(-1e6, 1e6))
def test_result_names_are_portable(stem, parameter_name, value):
    name = format_result_name(stem, {parameter_name: value})
    assert len(name.encode()) <= 255 and not set(name) & set('/\\<>:"|?*\0') and f"={value:.10g}-" in name


@pytest.mark.slow
def test_the_command_serves_a_model_and_deletes_photos_on_sighup(tmp_path, open_page):
    model_directory = write_random_model(tmp_path / "model", f"day2{MARKUP}")
    source = save_turned(tmp_path / "my photo.jpg", make_photo(600, 800), 6)
    (temporary_directory := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        build_command("explore", model_directory, "--no-browser"),
        env=os.environ | {"TMPDIR": str(temporary_directory)},
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),  # The tests may run under nohup.
    ) as process:
        try:
            url = next(line for line in process.stderr if "The explorer is at" in line).split()[4].rstrip(".")
            page = open_page(url)
            page.get_by_text(MARKUP, exact=True).wait_for()
            upload_photo(page, source)
            set_value(page, "0.8")
            preview = Image.fromarray(fetch_preview(page))
            start_render(page)
            name, result = download_result(page)
            assert page.request.get(f"{url}config").json()["run_history"] is False
            assert list(temporary_directory.rglob("my photo.jpg"))
        finally:
            process.send_signal(signal.SIGHUP)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0 and not [*temporary_directory.rglob("*.jpg"), *temporary_directory.rglob("*.png")]
    expected = pargan_tf.load(model_directory).translate(read_image(source), {MARKUP: 0.8})
    assert name == "my photo__b_night=0.8-translated.png" and compute_difference(result, expected).max() <= 1
    assert preview.size == (683, 512) and compute_difference(preview.resize((800, 600)), expected).mean() < 3
    assert not page.external_urls
