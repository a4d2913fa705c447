"""Procedural street scenes for the demo, with continuous winter, night and rain.

A seed fixes the street. The amounts change only its appearance, so the renderer knows the true image for values of p
that training never sees.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from pargan_tf.data.listing import list_files
from pargan_tf.errors import ParganError, suggest_name
from pargan_tf.media.color import to_linear, to_srgb
from pargan_tf.media.image_io import open_image, resize, write_image
from pargan_tf.utils.files import atomic_path

CONDITIONS = ("summer", "winter", "night", "rain")
_SPLIT_SIZES = {"train": 200, "test": 40}
_CANVAS_SIDE = 192
_Color = tuple[int, ...]
_SNOW, _DARK = (238, 242, 248), (0, 0, 0)
_WALL_COLORS = ((176, 96, 72), (214, 186, 140), (150, 110, 96), (200, 150, 110), (140, 130, 150))
_CAR_COLORS = ((200, 40, 40), (40, 70, 170), (230, 190, 40), (50, 50, 56))


def _blend_colors(a: Sequence[float], b: Sequence[float], amount: float) -> _Color:
    amount = min(max(amount, 0), 1)
    return tuple(round(start + (end - start) * amount) for start, end in zip(a, b, strict=True))


class _Street:
    """Draws each object into two layers: `surface` for its albedo, and `glow` for its emission at night."""

    def __init__(self, seed: int, winter: float, rain: float) -> None:
        self.random = np.random.default_rng(seed)
        self.winter, self.rain = winter, rain
        self.surface, self.glow = (Image.new("RGB", (_CANVAS_SIDE, _CANVAS_SIDE)) for _ in range(2))
        self._draw_contexts = ImageDraw.Draw(self.surface), ImageDraw.Draw(self.glow)
        self.horizon, self.vanishing = self.random.uniform(0.48, 0.6), self.random.uniform(0.4, 0.6)
        self.car_boxes: list[tuple[float, float, float, float]] = []
        self._draw_sky()
        self._draw_houses()
        self._draw_ground()
        for depth in np.sort(self.random.uniform(0.12, 0.8, 6)):
            (self._draw_tree if self.random.random() < 0.6 else self._draw_lamp)(
                depth, int(self.random.choice((-1, 1)))
            )
        for depth in np.sort(self.random.uniform(0.25, 0.85, self.random.integers(1, 3))):
            self._draw_car(depth, int(self.random.choice((-1, 1))))

    def _draw_shape(self, shape: str, points: Sequence[float], color: _Color, glow: _Color = _DARK) -> None:
        for context, fill in zip(self._draw_contexts, (color, glow), strict=True):
            getattr(context, shape)([value * _CANVAS_SIDE for value in points], fill=fill)

    def _project_ground_point(self, depth: float, offset: float) -> tuple[float, float]:
        """A point on the ground; depth runs from 0 at the horizon to 1 at the bottom edge."""
        return self.vanishing + (0.5 - self.vanishing + offset) * depth, self.horizon + (1 - self.horizon) * depth

    def _draw_sky(self) -> None:
        zenith = _blend_colors((70, 130, 220), (100, 165, 235), self.random.random())
        for row in range(0, round(self.horizon * _CANVAS_SIDE), 3):
            clear = _blend_colors(zenith, (180, 212, 240), row / _CANVAS_SIDE / self.horizon)
            # Clouds come before the snow settles.
            color = _blend_colors(_blend_colors(clear, (196, 202, 212), 1.5 * self.winter), (120, 126, 136), self.rain)
            self._draw_shape("rectangle", (0, row / _CANVAS_SIDE, 1, (row + 4) / _CANVAS_SIDE), color)

    def _draw_houses(self) -> None:
        left = self.random.uniform(-0.1, 0.05)
        while left < 1:
            width, top = self.random.uniform(0.14, 0.26), self.horizon - self.random.uniform(0.14, 0.4)
            self._draw_shape(
                "rectangle",
                (left, top, left + width, self.horizon),
                _WALL_COLORS[self.random.integers(len(_WALL_COLORS))],
            )
            roof = _blend_colors((84, 60, 56), _SNOW, self.winter)
            self._draw_shape("rectangle", (left - 0.01, top - 0.03, left + width + 0.01, top), roof)
            for y in np.arange(top + 0.03, self.horizon - 0.06, 0.085):
                for x in np.arange(left + 0.025, left + width - 0.05, 0.07):
                    self._draw_shape("rectangle", (x, y, x + 0.035, y + 0.045), (52, 72, 100), (235, 190, 100))
            left += width + self.random.uniform(0.02, 0.14)

    def _draw_ground(self) -> None:
        grass = _blend_colors((70, 140, 56), (104, 160, 64), self.random.random())
        self._draw_shape("rectangle", (0, self.horizon, 1, 1), _blend_colors(grass, _SNOW, 1.25 * self.winter - 0.25))
        road = _blend_colors(_blend_colors((92, 92, 98), (140, 144, 154), self.winter), (56, 60, 70), self.rain)
        self._draw_shape(
            "polygon",
            (
                *self._project_ground_point(0, 0),
                *self._project_ground_point(1, -0.42),
                *self._project_ground_point(1, 0.42),
            ),
            road,
        )
        for near in (0.2, 0.5, 0.9):
            corners = [(near, -0.015), (near, 0.015), (near * 0.7, 0.015), (near * 0.7, -0.015)]
            self._draw_shape(
                "polygon",
                [value for corner in corners for value in self._project_ground_point(*corner)],
                (232, 226, 190),
            )

    def _draw_tree(self, depth: float, side: int) -> None:
        x, y = self._project_ground_point(depth, side * self.random.uniform(0.62, 1.3))
        radius = 0.04 + 0.12 * depth
        self._draw_shape("rectangle", (x - radius / 7, y - 1.5 * radius, x + radius / 7, y), (86, 60, 40))
        leaves = _blend_colors(
            _blend_colors((30, 96, 40), (56, 120, 44), self.random.random()), (204, 216, 222), self.winter
        )
        self._draw_shape("ellipse", (x - radius, y - 3 * radius, x + radius, y - radius), leaves)

    def _draw_lamp(self, depth: float, side: int) -> None:
        x, y = self._project_ground_point(depth, side * 0.52)
        top, radius = y - 0.14 - 0.4 * depth, 0.014 + 0.018 * depth
        self._draw_shape("rectangle", (x - radius / 4, top, x + radius / 4, y), (44, 46, 50))
        self._draw_shape(
            "ellipse", (x - radius, top - radius, x + radius, top + radius), (240, 232, 150), (255, 244, 200)
        )

    def _draw_car(self, depth: float, side: int) -> None:
        x, y = self._project_ground_point(depth, side * 0.2)
        unit, paint = 0.13 * depth, _CAR_COLORS[self.random.integers(len(_CAR_COLORS))]
        self.car_boxes.append((float(x), float(y - 0.75 * unit), float(2 * unit), float(1.5 * unit)))
        self._draw_shape("rectangle", (x - 0.75 * unit, y - 1.5 * unit, x + 0.75 * unit, y), paint)
        self._draw_shape(
            "rectangle", (x - 0.6 * unit, y - 1.35 * unit, x + 0.6 * unit, y - 0.9 * unit), (150, 176, 196)
        )
        self._draw_shape("rectangle", (x - unit, y - 0.85 * unit, x + unit, y), paint)
        for left in (x - 0.9 * unit, x + 0.5 * unit):
            self._draw_shape(
                "rectangle", (left, y - 0.65 * unit, left + 0.4 * unit, y - 0.3 * unit), (250, 130, 90), (255, 70, 40)
            )


def render_scene(seed: int, size: int, winter: float = 0, night: float = 0, rain: float = 0) -> np.ndarray:
    """Render one street as uint8 `[size, size, 3]`.

    Args:
        seed: Selects the street's geometry.
        size: The side of the image, in pixels.
        winter: The amount of snow and cloud, 0 to 1.
        night: The amount of darkness, 0 to 1.
        rain: The amount of rain, 0 to 1.

    Example:
        dusk = render_scene(seed=5000, size=256, night=0.5)
    """
    street = _Street(seed, winter, rain)
    streaks = ImageDraw.Draw(street.surface, "RGBA")
    for x, y in street.random.uniform(0, _CANVAS_SIDE, (round(240 * rain), 2)):
        streaks.line((x, y, x - 3, y + 12), fill=(210, 216, 226, 110))
    halo = street.glow.filter(ImageFilter.GaussianBlur(_CANVAS_SIDE / 40))
    daylight = np.array([0.03, 0.036, 0.07]) ** night
    lamps = np.clip((night - 0.3) / 0.6, 0, 1)  # They come on at dusk.
    emitted = to_linear(np.asarray(street.glow)) + 0.8 * to_linear(np.asarray(halo))
    return resize(to_srgb(to_linear(np.asarray(street.surface)) * daylight + lamps * emitted), size, size)


def list_car_boxes(seed: int) -> list[tuple[float, float, float, float]]:
    """The centre x, centre y, width and height of each car in `render_scene(seed, ...)`, as fractions of the image."""
    return _Street(seed, 0, 0).car_boxes


def write_scenes(directory: Path, domains: Sequence[str], size: int) -> None:
    """Write unpaired sets: no street appears twice, and every image has one condition at full strength.

    Args:
        directory: Receives `<domain>/train/` and `<domain>/test/`. A domain that was already rendered at `size` is
            kept. Nothing is ever replaced: a domain directory with other content raises ParganError.
        domains: Names from `CONDITIONS`.
        size: The side of the images, in pixels.
    """
    for domain in domains:
        if domain not in CONDITIONS:
            raise ParganError(f"The scene renderer cannot draw '{domain}'. {suggest_name(domain, CONDITIONS)}")
        splits = [split for split, count in _SPLIT_SIZES.items() for _ in range(count)]
        seeds = {
            Path(split, f"{seed:04}.png"): seed for seed, split in enumerate(splits, 1000 * CONDITIONS.index(domain))
        }
        domain_directory = directory / domain
        if domain_directory.is_dir() and any(domain_directory.iterdir()):
            if not _has_scenes(domain_directory, list(seeds), size):
                raise ParganError(f"{domain_directory} holds files other than scenes of size {size}. Move it away.")
            continue
        amounts = {} if domain == CONDITIONS[0] else {domain: 1.0}
        with atomic_path(domain_directory) as partial:
            for name, seed in seeds.items():
                write_image(partial / name, render_scene(seed, size, **amounts))


def _has_scenes(directory: Path, names: list[Path], size: int) -> bool:
    if set(list_files(directory)) != {directory / name for name in names}:
        return False
    with open_image(directory / names[0]) as image:
        return image.size == (size, size)
