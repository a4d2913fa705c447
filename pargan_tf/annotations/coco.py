"""COCO JSON: instances, keypoints, captions and panoptic segmentation, and LVIS."""

import json
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pargan_tf.annotations.base import Document, LabelFile, Variants
from pargan_tf.annotations.boxes import Extent, list_objects, parse_corner_and_size
from pargan_tf.annotations.masks import Mask
from pargan_tf.annotations.matching import ImageIndex, Reference
from pargan_tf.annotations.names import Variant, rename_label
from pargan_tf.data.file_index import normalize_path
from pargan_tf.errors import ParganError


class CocoDocument(Document):
    """New ids follow from positions in the input, so the files of several shards can be concatenated."""

    is_sharded = True

    def __init__(self, file: LabelFile, index: ImageIndex) -> None:
        super().__init__(file)
        self._content = file.json
        self._categories = {
            _normalize_id(category.get("id")): category.get("name")
            for category in list_objects(file.json, "categories")
        }
        entries = self._content["images"]
        self._references = self.resolve_images(index, [_get_written_path(entry) for entry in entries])
        for position, (image, _) in self._references.items():
            self.sizes[image] = entries[position].get("width"), entries[position].get("height")
        ids = [_normalize_id(entry["id"]) for entry in entries]
        self._positions = {image_id: position for position, image_id in enumerate(ids)}
        if len(self._positions) < len(ids):
            raise ParganError(f"{self.path}: several images have the id {Counter(ids).most_common(1)[0][0]}.")
        self._annotations: list[tuple[int, int, dict[str, Any]]] = []
        self._annotations_by_image: dict[Path, list[dict[str, Any]]] = defaultdict(list)
        for number, annotation in enumerate(self._content.get("annotations", ())):
            image_position = self._positions.get(_normalize_id(annotation["image_id"]))
            if image_position is None:
                name, image_id = annotation.get("id", number), annotation["image_id"]
                self.problems.append(f"{self.path}: annotation {name} has the unknown image_id {image_id!r}.")
            elif image_position in self._references:
                self._annotations.append((number, image_position, annotation))
                self._annotations_by_image[self._references[image_position].image].append(annotation)

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if not (isinstance(file.json, dict) and "images" in file.json and {"annotations", "categories"} & {*file.json}):
            return None
        return cls(file, index)

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        for annotation in self._annotations_by_image.get(image, ()):
            for item in (annotation, *list_objects(annotation, "segments_info")):
                if item.get("iscrowd") not in (1, "1"):  # Detectors ignore crowd regions.
                    category = self._categories.get(_normalize_id(item.get("category_id")))
                    yield from parse_corner_and_size(item.get("bbox"), category)

    def attach_masks(self, index: ImageIndex, masks: list[Path]) -> None:
        """Find the PNG files of panoptic annotations among `masks` and the images that this file does not list."""
        panoptic = [(position, item) for _, position, item in self._annotations if "segments_info" in item]
        if not panoptic:
            return
        self.copy_suffix = ".jpg"  # Detectron2 derives the image's name from the mask's.
        names = [str(item.get("file_name")) for _, item in panoptic]
        results = ImageIndex(index.root, masks).resolve(self.relative, names)
        if not any(isinstance(result, Reference) for result in results):
            listed = set(self.images)
            others = (image for image in index.images if image not in listed)
            results = ImageIndex(index.root, others).resolve(self.relative, names)
        for (position, _), name, result in zip(panoptic, names, results, strict=True):
            if isinstance(result, str):
                self.problems.append(f"{self.path}: the mask '{name}' {result}.")
            else:
                file = LabelFile(index.root / result.image, result.image)
                self.masks.append(Mask(file, [self._references[position].image]))

    def render(self, variants: Variants, variant_limit: int) -> bytes:
        def compute_id(position: int, offset: int, original: Any) -> Any:
            return position * variant_limit + 1 + offset if variant_limit else original

        entries, images, annotations = self._content["images"], [], []
        for position, reference in self._references.items():
            for offset, variant in enumerate(variants.get(reference.image, ())):
                image_id = compute_id(position, offset, entries[position]["id"])
                images.append(_rename_entry(entries[position], reference, variant) | {"id": image_id})
        for number, position, annotation in self._annotations:
            image = self._references[position].image
            for offset, variant in enumerate(variants.get(image, ())):
                result = annotation | {"image_id": compute_id(position, offset, entries[position]["id"])}
                if "segments_info" in annotation:
                    directory, name = posixpath.split(normalize_path(str(annotation.get("file_name"))))
                    result["file_name"] = posixpath.join(directory, rename_label(name, image, variant))
                else:
                    result["id"] = compute_id(number, offset, annotation.get("id", number + 1))
                annotations.append(result)
        changes = {"images": images} | ({"annotations": annotations} if "annotations" in self._content else {})
        return json.dumps(self._content | changes).encode()


def _get_written_path(entry: dict[str, Any]) -> str:
    """LVIS has no `file_name`: its loaders use the last two components of `coco_url`."""
    return entry.get("file_name") or "/".join(entry["coco_url"].split("/")[-2:])


def _rename_entry(entry: dict[str, Any], reference: Reference, variant: Variant) -> dict[str, Any]:
    """A copy loses the URLs of the original photo, except the one that LVIS uses as a path."""
    result = {key: value for key, value in entry.items() if variant.copy_index is None or not key.endswith("_url")}
    if "coco_url" in entry and ("neg_category_ids" in entry or not entry.get("file_name")):
        result["coco_url"] = posixpath.join(posixpath.dirname(entry["coco_url"]), variant.path.name)
    return result | ({"file_name": reference.format_path(variant)} if entry.get("file_name") else {})


def _normalize_id(value: Any) -> str:
    """Exporters write one id as 3, 3.0 and "3"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
