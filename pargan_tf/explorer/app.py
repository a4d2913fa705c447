"""The explorer's page: an upload, one slider for each parameter, a preview or a grid, and a full-size download."""

import html
import math
import uuid
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import Any

import gradio as gr

from pargan_tf.config.parameters import Parameter
from pargan_tf.errors import ParganError
from pargan_tf.explorer.sample import load_sample
from pargan_tf.explorer.session import Inputs, Renderer, Session
from pargan_tf.inference.base_translator import BaseTranslator

_RENDER_LABEL = "Make a full-size PNG"
_HIDE_DOWNLOAD_JS = "() => ({__type__: 'update', visible: false})"


def build_page(model: BaseTranslator, output_directory: Path) -> gr.Blocks:
    """Build the page for `model`. `output_directory` must be inside Gradio's cache directory."""
    renderer = Renderer(model, output_directory)
    sample_path = renderer.write_file("sample.png", load_sample(model.config))
    axis_pairs = list(combinations(model.parameters.names, 2))

    # A `gr.State` would hold a connection open for each tab, and a browser allows only six to one server.
    sessions: defaultdict[str | None, Session] = defaultdict(Session)

    def collect_inputs(upload: str, style_upload: str | None, *values: float) -> Inputs:
        return Inputs(upload, dict(zip(model.parameters.names, values, strict=True)), style_upload)

    def update_outputs(request: gr.Request, view_index: int, *controls: Any) -> tuple[Any, ...]:
        session, inputs = sessions[request.session_hash], collect_inputs(*controls)
        preview, grid, message = None, None, ""
        try:
            if view_index:
                grid = renderer.render_grid(session, inputs, axis_pairs[view_index - 1])
            else:
                preview = renderer.render_preview(session, inputs)
        except ParganError as error:
            message = str(error)
        path = session.get_download(inputs)
        names = ", in the style of ".join(
            Path(upload).name for upload in (inputs.upload, inputs.style_upload) if upload
        )
        return (
            gr.update(value=preview, visible=not view_index),
            gr.update(value=grid, visible=bool(view_index)),
            gr.File(str(path) if path else None, visible=bool(path)),
            f'<p role="alert">{html.escape(message)}</p>' if message else f"<p>{html.escape(names)}</p>",
            gr.update(visible=bool(inputs.style_upload)),
        )

    def render_result(request: gr.Request, *controls: Any) -> tuple[str, gr.Button]:
        try:
            renderer.render_result(sessions[request.session_hash], collect_inputs(*controls))
        except ParganError as error:
            gr.Warning(html.escape(str(error)), title="Error")
        return uuid.uuid4().hex, reset_button()

    def reset_button() -> gr.Button:
        return gr.Button(_RENDER_LABEL, interactive=True)

    with gr.Blocks(title="ParGAN explorer", analytics_enabled=False) as page:
        refresh_id = gr.Textbox(visible="hidden")
        with gr.Row():
            with gr.Column(scale=1):
                with gr.Column(elem_id="upload"):
                    upload = gr.UploadButton("Choose a photo, or drop one anywhere", str(sample_path), size="md")
                status = gr.HTML("<p>Loading…</p>", elem_id="status", min_height=32)
                sliders = [_build_slider(parameter) for parameter in model.parameters]
                with gr.Row(elem_id="style", visible=model.has_style):
                    style_upload = gr.UploadButton("Choose a style photo", size="md", min_width=120)
                    style_reset = gr.Button("Use the mean style", size="md", min_width=120, visible=False)
                view_names = ["Before and after", *(f"Grid: {across} × {down}" for across, down in axis_pairs)]
                view_choice = gr.Radio(
                    view_names, value=view_names[0], type="index", label="View", visible=bool(axis_pairs)
                )
                button = gr.Button(_RENDER_LABEL)
                download = gr.File(label="Download", visible=False, interactive=False, elem_id="download")
            with gr.Column(scale=3):
                view = gr.ImageSlider(
                    label="Before and after", interactive=False, buttons=["fullscreen"], elem_id="view", max_height=720
                )
                grid = gr.Image(
                    show_label=False, interactive=False, buttons=["fullscreen"], elem_id="grid", visible=False
                )
        controls = [upload, style_upload, *sliders]
        style_reset.click(lambda: (None, uuid.uuid4().hex), None, [style_upload, refresh_id])
        input_changes = [upload.upload, style_upload.upload, *(slider.change for slider in sliders)]
        gr.on([*input_changes, style_reset.click], None, None, download, js=_HIDE_DOWNLOAD_JS)
        # Only this listener shows a result. Its calls never overlap, and the last one has the page's current inputs,
        # so a render that finishes after an input has changed is never offered.
        gr.on(
            [page.load, *input_changes, view_choice.change, refresh_id.change],
            update_outputs,
            [view_choice, *controls],
            [view, grid, download, status, style_reset],
            trigger_mode="always_last",
            show_progress="minimal",
            show_progress_on=status,  # On the image, the indicator would hide it during every slider movement.
            concurrency_limit=None,
        )
        button.click(lambda: gr.Button("Translating…", interactive=False), None, button).then(
            render_result, controls, [refresh_id, button], show_progress="hidden"
        ).failure(reset_button, None, button)
    return page


def launch_page(page: gr.Blocks, port: int | None = None, open_browser: bool = False) -> str:
    """Serve `page` on 127.0.0.1 in a background thread, and return its URL. `port` is as in `run_server`."""
    _, address, _ = page.launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        quiet=True,
        prevent_thread_lock=True,
        inbrowser=open_browser,
        ssr_mode=False,
        mcp_server=False,
        run_history=False,
        enable_monitoring=False,
        footer_links=[],
        theme=gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
        head=Path(__file__).with_name("head.html").read_text(encoding="utf-8"),
    )
    return address


def _build_slider(parameter: Parameter) -> gr.Slider:
    def clamp_value(value: float | None) -> float:
        return parameter.default if value is None else min(max(value, parameter.minimum), parameter.maximum)

    step = 10.0 ** (math.floor(math.log10(parameter.maximum - parameter.minimum)) - 2)  # At least 100 positions.
    slider = gr.Slider(parameter.minimum, parameter.maximum, parameter.default, step=step, label=parameter.name)
    # The number box can be empty or out of range during typing, and Gradio's own check then prints a traceback.
    slider.preprocess = clamp_value  # type: ignore[method-assign, assignment]
    return slider
