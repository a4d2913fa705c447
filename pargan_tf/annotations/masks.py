"""Per-image label files that do not name their image, and so are copied byte for byte."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pargan_tf.annotations.base import LabelFile, Sidecar
from pargan_tf.annotations.boxes import Extent, list_objects, parse_corner_and_size
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.media.image_io import UnreadableImageError, open_image
from pargan_tf.utils.documents import read_json


class Mask(Sidecar):
    """A segmentation mask or depth map, as in VOC, Cityscapes, BDD100K and panoptic COCO."""

    is_raster = True

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if not file.is_mask:
            return None
        images = index.match_sidecar(file.relative, allow_suffix=True)
        return cls(file, images or index.match_numbers(file.relative, file.series_length))

    def get_size(self, image: Path) -> tuple[Any, Any]:
        try:
            with open_image(self.path) as mask:  # Loaders ignore a mask's own EXIF rotation.
                return mask.size
        except UnreadableImageError:  # Its bytes can be copied without decoding them.
            return None, None


class CityscapesPolygons(Sidecar):
    """`<frame>_gtFine_polygons.json`, and CityPersons' boxes."""

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if not (isinstance(file.json, dict) and {"imgWidth", "imgHeight"} <= file.json.keys()):
            return None
        label = cls(file, index.match_sidecar(file.relative, allow_suffix=True))
        label.sizes = dict.fromkeys(label.images, (file.json["imgWidth"], file.json["imgHeight"]))
        return label

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        for item in list_objects(read_json(self.path), "objects"):
            if item.get("label") != "ignore":
                yield from parse_corner_and_size(item.get("bbox"), item.get("label"))
