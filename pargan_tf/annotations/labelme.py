"""LabelMe JSON, one file for each image."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pargan_tf.annotations.base import LabelFile, Sidecar
from pargan_tf.annotations.boxes import Extent, list_objects, parse_numbers, parse_points
from pargan_tf.annotations.matching import ImageIndex, Reference
from pargan_tf.annotations.names import Variant
from pargan_tf.utils.documents import read_json


class LabelMeFile(Sidecar):
    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if not (isinstance(content := file.json, dict) and {"shapes", "imagePath"} <= content.keys()):
            return None
        size = content.get("imageWidth"), content.get("imageHeight")
        return cls(file).match_images(index, content["imagePath"], size)

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        for shape in list_objects(read_json(self.path), "shapes"):
            points = shape.get("points")
            if shape.get("shape_type") in ("rectangle", "polygon", "mask", None) and isinstance(points, list):
                coordinates = [number for point in points for number in parse_numbers(point)[:2]]
                yield from parse_points(coordinates, shape.get("label"))

    def render_renamed(self, image: Path, variant: Variant) -> bytes:
        image_path = Reference(image, self.get_output_path(image, variant).parent).format_path(variant)
        # LabelMe prefers the embedded original to the file that imagePath names.
        return json.dumps(read_json(self.path) | {"imagePath": image_path, "imageData": None}, indent=2).encode()
