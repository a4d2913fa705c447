"""BDD100K and Scalabel JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from pargan_tf.annotations.base import Document, LabelFile, Sidecar, Variants
from pargan_tf.annotations.boxes import Extent, list_objects, parse_points
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.annotations.names import Variant
from pargan_tf.utils.documents import read_json

_FRAME_KEYS = {"labels", "attributes", "videoName", "frameIndex", "timestamp"}
# By parameter name: an attribute, and its values for a partial and a full effect.
_CONDITIONS = {
    "night": ("timeofday", "dawn/dusk", "night"),
    "day": ("timeofday", "dawn/dusk", "daytime"),
    **dict.fromkeys(("dawn", "dusk", "sunrise", "sunset"), ("timeofday", "undefined", "dawn/dusk")),
    **dict.fromkeys(("rain", "rainy", "softrain"), ("weather", "undefined", "rainy")),
    **dict.fromkeys(("snow", "snowy", "winter"), ("weather", "undefined", "snowy")),
    **dict.fromkeys(("fog", "foggy"), ("weather", "undefined", "foggy")),
    **dict.fromkeys(("cloudy", "overcast"), ("weather", "undefined", "overcast")),
}
_PARTIAL_EFFECT, _FULL_EFFECT = 0.25, 0.6


class BddDocument(Document):
    """A list of frames, alone or under the key `frames`."""

    is_sharded = True

    def __init__(self, file: LabelFile, index: ImageIndex, frames: list[dict[str, Any]]) -> None:
        super().__init__(file)
        self._content, self._frames = file.json, frames
        names = [frame["name"] for frame in frames]
        # Tracking sets keep the frames of each video in a directory of its name.
        self._in_video_directory = [
            "/" not in frame["name"] and index.has_directory(frame.get("videoName") or "") for frame in frames
        ]
        for position, frame in enumerate(frames):
            if self._in_video_directory[position]:
                names[position] = f"{frame['videoName']}/{frame['name']}"
        self._references = self.resolve_images(index, names)
        self._frames_by_image: dict[Path, list[dict[str, Any]]] = defaultdict(list)
        for position, (image, _) in self._references.items():
            self._frames_by_image[image].append(frames[position])
            size = frames[position].get("size") or {}
            self.sizes[image] = size.get("width"), size.get("height")

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        frames = file.json.get("frames") if isinstance(file.json, dict) else file.json
        if not (isinstance(frames, list) and frames and all(isinstance(frame, dict) for frame in frames)):
            return None
        is_bdd = "name" in frames[0] and any(_FRAME_KEYS & frame.keys() for frame in frames)
        return cls(file, index, frames) if is_bdd else None

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        for frame in self._frames_by_image.get(image, ()):
            yield from _iter_frame_extents(frame)

    def render(self, variants: Variants, variant_limit: int) -> bytes:
        frames = []
        for position, reference in self._references.items():
            for variant in variants.get(reference.image, ()):
                name = variant.path.name if self._in_video_directory[position] else reference.format_path(variant)
                frames.append(_rename_frame(self._frames[position], name, variant))
        return json.dumps(self._content | {"frames": frames} if isinstance(self._content, dict) else frames).encode()


class BddFrameFile(Sidecar):
    """One image's labels, under its `name` with or without the suffix."""

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if not (isinstance(file.json, dict) and "name" in file.json and {"frames", "labels"} & file.json.keys()):
            return None
        label = cls(file).match_images(index, file.json["name"], (None, None))
        return label if label.images or file.is_in_label_directory else None

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        content = read_json(self.path)
        for frame in (content, *list_objects(content, "frames")):
            yield from _iter_frame_extents(frame)

    def render_renamed(self, image: Path, variant: Variant) -> bytes:
        frame = read_json(self.path)
        name = variant.path.name if str(frame["name"]).lower().endswith(image.suffix.lower()) else variant.path.stem
        return json.dumps(_rename_frame(frame, name, variant)).encode()


def _iter_frame_extents(frame: dict[str, Any]) -> Iterator[Extent]:
    """The 2018 per-image files have `objects` where later ones have `labels`."""
    for label in (*list_objects(frame, "labels"), *list_objects(frame, "objects")):
        if isinstance(box := label.get("box2d"), dict):
            yield from parse_points(map(box.get, ("x1", "y1", "x2", "y2")), _get_category(label))


def _get_category(label: dict[str, Any]) -> Any:
    """A traffic light's class is followed by its colour, so that the copied attribute stays true."""
    attributes = label.get("attributes")
    color = str(attributes.get("trafficLightColor") or "") if isinstance(attributes, dict) else ""
    state = {"r": "red", "y": "yellow", "g": "green", "n": "off"}.get(color[:1].lower())  # `NA` or `none`.
    return f"{label.get('category')} {state}" if state else label.get("category")


def _rename_frame(frame: dict[str, Any], name: str, variant: Variant) -> dict[str, Any]:
    """A copy loses the URL of the original photo, and gets the conditions that it shows."""
    result = {key: value for key, value in frame.items() if key != "url" or variant.copy_index is None} | {"name": name}
    if variant.p and isinstance(attributes := frame.get("attributes"), dict):
        result["attributes"] = attributes | _compute_conditions(attributes, variant.p)
    return result


def _compute_conditions(attributes: dict[str, Any], p: Mapping[str, float]) -> dict[str, str]:
    """The strongest parameter decides each attribute. One with an unknown name could change either."""
    conditions = {}
    for name, value in sorted(p.items(), key=lambda item: (item[0].casefold() in _CONDITIONS, abs(item[1]))):
        if abs(value) < _PARTIAL_EFFECT:
            continue
        if condition := _CONDITIONS.get(name.casefold()):
            key, partial, full = condition
            conditions[key] = full if value >= _FULL_EFFECT or attributes.get(key) == full else partial
        else:
            conditions = dict.fromkeys(("timeofday", "weather"), "undefined")
    return {key: value for key, value in conditions.items() if key in attributes}
