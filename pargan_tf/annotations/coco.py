"""COCO JSON: instances, keypoints, captions and panoptic segmentation, and LVIS."""

import json
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from pargan_tf.annotations.base import Document, LabelFile, Variants
from pargan_tf.annotations.boxes import Extent, list_objects, parse_corner_and_size
from pargan_tf.annotations.masks import Mask
from pargan_tf.annotations.matching import ImageIndex, Reference
from pargan_tf.annotations.names import Variant, rename_label
from pargan_tf.data.file_index import normalize_path
from pargan_tf.errors import ParganError


class _Numbering(NamedTuple):
    """The new ids of one file's images or annotations, which start above all ids of the data set."""

    first_id: int
    ranks: dict[int, int]  # By position in the file.
    has_valid_ids: bool  # Whether they are distinct integers, and so can stand beside the new ones.

    def compute_id(self, position: int, original: Any, variant: Variant, variant_limit: int) -> Any:
        if variant.copy_index is None and (self.has_valid_ids or not variant_limit):
            return original
        offset = variant_limit - 1 if variant.copy_index is None else variant.copy_index
        return self.first_id + self.ranks[position] * variant_limit + offset


class CocoDocument(Document):
    """Originals keep their ids. Those of copies come from `assign_ids`."""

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
        self.numbering: dict[str, _Numbering] = {}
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

    def iter_entries(self, key: str) -> Iterator[tuple[int, Path, Any]]:
        """The position, image and id of each of the "images" or "annotations" whose image was found."""
        if key == "images":
            return ((index, image, self._content[key][index]["id"]) for index, (image, _) in self._references.items())
        return ((number, self._references[index].image, item.get("id")) for number, index, item in self._annotations)

    def attach_masks(self, index: ImageIndex, masks: list[Path]) -> None:
        """Find the PNG files of panoptic annotations among `masks` and the images that this file does not list."""
        panoptic = [(position, item) for _, position, item in self._annotations if "segments_info" in item]
        if not panoptic:
            return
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
        entries, images, annotations = self._content["images"], [], []
        image_ids, annotation_ids = self.numbering["images"], self.numbering["annotations"]
        for position, reference in self._references.items():
            for variant in variants.get(reference.image, ()):
                image_id = image_ids.compute_id(position, entries[position]["id"], variant, variant_limit)
                images.append(_rename_entry(entries[position], reference, variant) | {"id": image_id})
        for number, position, annotation in self._annotations:
            image = self._references[position].image
            for variant in variants.get(image, ()):
                image_id = image_ids.compute_id(position, entries[position]["id"], variant, variant_limit)
                result = annotation | {"image_id": image_id}
                if "segments_info" in annotation:
                    directory, name = posixpath.split(normalize_path(str(annotation.get("file_name"))))
                    result["file_name"] = posixpath.join(directory, rename_label(name, image, variant))
                else:
                    result["id"] = annotation_ids.compute_id(
                        number, annotation.get("id", number + 1), variant, variant_limit
                    )
                annotations.append(result)
        changes = {"images": images} | ({"annotations": annotations} if "annotations" in self._content else {})
        return json.dumps(self._content | changes).encode()


def assign_ids(documents: Sequence[CocoDocument]) -> None:
    """Number images and annotations once for all files and shards, so that an id means the same in each."""
    for key in ("images", "annotations"):
        entries = [list(document.iter_entries(key)) for document in documents]
        first_id = 1 + max((id_ for items in entries for *_, id_ in items if type(id_) is int), default=0)
        ranks: dict[tuple, int] = {}
        for document, items in zip(documents, entries, strict=True):
            occurrences, own_ranks = Counter[tuple](), {}
            for position, image, id_ in items:
                identity = (image,) if key == "images" else (image, _normalize_id(id_))
                occurrences[identity] += 1
                own_ranks[position] = ranks.setdefault((identity, occurrences[identity]), len(ranks))
            has_valid_ids = len({id_ for *_, id_ in items if type(id_) is int}) == len(items)
            document.numbering[key] = _Numbering(first_id, own_ranks, has_valid_ids)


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
