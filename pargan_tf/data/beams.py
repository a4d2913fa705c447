"""The paper's book-cover data set, rendered from any photos: a planar image under one spotlight."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from pargan_tf.data.checks import validate_files
from pargan_tf.data.dataset import PARAMETER_TABLE, TRUTH_DIRECTORY
from pargan_tf.data.images import read_rgb
from pargan_tf.data.listing import list_files
from pargan_tf.data.splits import TEST_FRACTION, Split
from pargan_tf.data.tables import write_table
from pargan_tf.errors import ParganError
from pargan_tf.media.color import to_linear, to_srgb
from pargan_tf.media.image_io import UnreadableImageError, resize, write_image
from pargan_tf.storage.ownership import check_replaceable, replace_output
from pargan_tf.utils.console import log_info, track_progress
from pargan_tf.utils.parallel import map_in_threads

AXES = ("x", "y", "intensity")
LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)
_TRUTH_SOURCE_COUNT = 100
_MIN_PHOTO_COUNT = 4
_OUTPUT_NAMES = (PARAMETER_TABLE, "source", "target", TRUTH_DIRECTORY)
_Rows = list[list[str | float]]
_LAMP_HEIGHT = 0.7  # In image widths.
_INNER_CONE, _OUTER_CONE = np.radians(12), np.radians(32)
_AMBIENT, _FULL_POWER = 0.08, 1.5


def render_beam(pixels: np.ndarray, x: float, y: float, intensity: float) -> np.ndarray:
    """Light a Lambertian surface with a spotlight directly above (x, y).

    Args:
        pixels: The surface's albedo as sRGB, uint8 `[H, W, 3]`. The result has the same form.
        x: The light's position from the left edge, 0 to 1.
        y: The light's position from the top edge, 0 to 1.
        intensity: The light's power, from 0 (ambient light only) to 1.

    Example:
        lit = render_beam(cover, x=0.2, y=0.7, intensity=1.0)
    """
    rows, columns = ((np.arange(length) + 0.5) / length for length in pixels.shape[:2])
    cosine = _LAMP_HEIGHT / np.sqrt(_LAMP_HEIGHT**2 + (columns - x) ** 2 + (rows[:, None] - y) ** 2)
    inside = ((cosine - np.cos(_OUTER_CONE)) / (np.cos(_INNER_CONE) - np.cos(_OUTER_CONE))).clip(0, 1)
    cone = inside**2 * (3 - 2 * inside)
    # Two cosines from the inverse square of the distance, and one from Lambert's law.
    irradiance = _AMBIENT + _FULL_POWER * intensity * cone * cosine**3
    return to_srgb(to_linear(pixels) * irradiance[..., None].astype(np.float32))


def write_beams(photos: Path, output_directory: Path, size: int, seed: int, overwrite: bool = False) -> None:
    """Render an explicit data set. Half of the photos become sources and the other half lit targets.

    Args:
        photos: A directory of at least 4 images.
        output_directory: Receives `source/`, `target/`, `truth/` and `parameters.csv`.
        size: The side of the square outputs, in pixels.
        seed: Seeds the split and the lights.
        overwrite: Replace those four outputs even if they were changed or written by something else.
    """
    resolved = output_directory.resolve()
    if photos.resolve().is_relative_to(resolved):
        raise ParganError(f"The output directory {output_directory} contains the photos. Choose another one.")
    for name in _OUTPUT_NAMES:
        check_replaceable(output_directory / name, "beams", overwrite)
    files = [file for file in list_files(photos) if not file.resolve().is_relative_to(resolved)]
    if not files:
        raise ParganError(f"There are no images in {photos}.")
    files = validate_files({"photos": Split(files, [])})["photos"].train
    if len(files) < _MIN_PHOTO_COUNT:
        raise ParganError(f"A beam data set needs at least {_MIN_PHOTO_COUNT} photos, and {photos} has {len(files)}.")
    with ExitStack() as stack:
        partials = {
            name: stack.enter_context(replace_output(output_directory / name, "beams", overwrite))
            for name in _OUTPUT_NAMES
        }
        _render_dataset(files, partials, size, seed)
        for name in _OUTPUT_NAMES:  # Again, so that a change during rendering leaves all four as they are.
            check_replaceable(output_directory / name, "beams", overwrite)
        # The new table is moved last, so a kill between the moves cannot pair new images with old labels.
        (output_directory / PARAMETER_TABLE).resolve().unlink(missing_ok=True)


def _render_dataset(files: list[Path], paths: dict[str, Path], size: int, seed: int) -> None:
    """`paths` gives the location of each of `_OUTPUT_NAMES`. Held-out sources also get true renders."""
    random = np.random.default_rng(seed)
    order, lights = random.permutation(len(files)), random.random((len(files), 3)).round(4).tolist()
    test_count = 2 * max(1, round(len(files) * TEST_FRACTION / 2))
    # Each axis at five levels with the others at the middle, as the paper's matrices need.
    sweeps = sorted({tuple(level if i == axis else 0.5 for i in range(3)) for axis in range(3) for level in LEVELS})

    def render_photo(index: int) -> tuple[_Rows, _Rows]:
        try:
            pixels = resize(read_rgb(files[order[index]]), size, size)
        except UnreadableImageError as error:
            log_info(f"{error} It is left out.")
            return [], []
        name = f"{'test' if index < test_count else 'train'}/{index:06}.png"
        if index % 2:
            write_image(paths["target"] / name, render_beam(pixels, *lights[index]))
            return [[f"target/{name}", *lights[index]]], []
        write_image(paths["source"] / name, pixels)
        truth_rows: _Rows = []
        for number, light in enumerate(sweeps if index < min(test_count, 2 * _TRUTH_SOURCE_COUNT) else []):
            write_image(paths[TRUTH_DIRECTORY] / f"{index:06}-{number:02}.png", render_beam(pixels, *light))
            truth_rows.append([f"{index:06}-{number:02}.png", f"source/{name}", *light])
        return [], truth_rows

    with closing(map_in_threads(render_photo, range(len(files)))) as results:  # Joins the threads before any cleanup.
        rows = list(track_progress(results, "Rendering", len(files)))
    if not paths["source"].exists() or not paths["target"].exists():
        raise ParganError("Too few of the photos could be decoded to give both sources and targets.")
    write_table(paths[PARAMETER_TABLE], ("file", *AXES), [row for target_rows, _ in rows for row in target_rows])
    truth_table = paths[TRUTH_DIRECTORY] / PARAMETER_TABLE
    write_table(truth_table, ("file", "source", *AXES), [row for _, truth_rows in rows for row in truth_rows])
