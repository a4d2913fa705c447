"""Reading all the labels of a data set, in whichever formats it has."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

from pargan_tf.annotations.base import Annotation, Document, LabelFile, Reader, Sidecar
from pargan_tf.annotations.bdd import BddDocument, BddFrameFile
from pargan_tf.annotations.boxes import Box
from pargan_tf.annotations.coco import CocoDocument
from pargan_tf.annotations.labelme import LabelMeFile
from pargan_tf.annotations.masks import CityscapesPolygons, Mask
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.annotations.names import Split, get_directory_split, get_root_split
from pargan_tf.annotations.unknown import UnsupportedFormatError, read_unknown_file
from pargan_tf.annotations.voc import VocFile, VocImageSet
from pargan_tf.annotations.yolo import ClassNameFinder, YoloConfig, YoloFile, YoloImageList
from pargan_tf.data.listing import DirectoryListing, is_image_directory, is_label_directory, scan_directory
from pargan_tf.errors import ParganError
from pargan_tf.media.image_io import read_upright_size

_READERS: tuple[Reader, ...] = (
    Mask.read,
    CocoDocument.read,
    LabelMeFile.read,
    CityscapesPolygons.read,
    BddDocument.read,
    BddFrameFile.read,
    VocFile.read,
    YoloImageList.read,
    VocImageSet.read,
    YoloFile.read,
    YoloConfig.read,
    read_unknown_file,
)


class LabelledDataset:
    """The images under a directory, with their labels and splits. Image paths are relative to `root`.

    Args:
        directory: The data set, as the user named it.
        listing: `scan_directory` of its resolved path.
        coco_file: A COCO file to read in addition to those in `listing`.
        absent_images: Images that have been removed, which label files may still name.

    Attributes:
        images: The photos, sorted.
        sidecars: Each image's own label files.
        documents: The files that describe several images or none.
        invalid_labels: For an image whose own label file is malformed, the reason.
        problems: One message for each label that cannot be carried over.
    """

    def __init__(
        self,
        directory: Path,
        listing: DirectoryListing,
        coco_file: Path | None = None,
        absent_images: Iterable[Path] = (),
    ) -> None:
        self.root = root = directory.resolve()
        self.sidecars: dict[Path, list[Sidecar]] = defaultdict(list)
        self.documents: list[Document] = []
        self.invalid_labels: dict[Path, str] = {}
        self.problems: list[str] = []
        photos, masks = ([path.relative_to(root) for path in paths] for paths in (listing.photos, listing.masks))
        self._index = ImageIndex(root, [*photos, *absent_images])
        self._coco_file = coco_file

        if coco_file:
            self._read_coco_file(coco_file, listing)
        for path in listing.other_files:
            self._add_file(LabelFile(path, path.relative_to(root)))
        for file in _list_external_labels(directory):
            self._add_file(file, is_external=True)
        self._reject_documents_of_other_splits()
        for document in self.documents:
            if isinstance(document, CocoDocument):
                document.attach_masks(self._index, masks)
            self.problems += document.problems
        named_masks = [mask for document in self.documents for mask in document.masks]
        for mask in {(mask.path, *mask.images): mask for mask in named_masks}.values():
            self._add_annotation(mask)
        named_paths = {mask.relative for mask in named_masks}
        for relative in masks:
            if relative not in named_paths:
                self._add_file(LabelFile(root / relative, relative, is_mask=True))
        self.images = [photo for photo in photos if photo not in named_paths]
        has_keypoints = any(isinstance(document, YoloConfig) and document.has_keypoints for document in self.documents)
        finder = ClassNameFinder()
        for sidecar in chain.from_iterable(self.sidecars.values()):
            if isinstance(sidecar, YoloFile):
                sidecar.has_keypoints, sidecar.class_names = has_keypoints, finder.find_names(sidecar.path)
        self._box_sources: dict[Path, list[Annotation]] = defaultdict(list, {k: [*v] for k, v in self.sidecars.items()})
        for document in self.documents:
            for image in document.sizes:
                self._box_sources[image].append(document)
        self.has_labels = bool(self._box_sources)
        self._declared_splits = self._collect_splits()
        self._get_directory_split = cache(get_directory_split)

    def iter_files(self) -> Iterator[Path]:
        yield from (self.root / image for image in self.images)
        yield from (label.path for label in chain(self.documents, *self.sidecars.values()))

    def read_boxes(self, image: Path) -> tuple[list[Box], tuple[int, int]]:
        """The boxes and the upright (width, height) of `image`. Raises ParganError if a label is wrong for a copy."""
        boxes: dict[tuple, Box] = {}  # By corners, because several formats can describe one object.
        size = read_upright_size(self.root / image)
        for label in self._box_sources.get(image, ()):
            label.check_orientation(image, size)
            boxes |= {box[:4]: box for box in label.read_boxes(image, size) if box.category or box[:4] not in boxes}
        return sorted(boxes.values()), size

    def is_held_out(self, image: Path) -> bool:
        """Whether `image` is in a validation or test split. What label files say overrides directory names."""
        splits = self._declared_splits.get(image) or {self._get_directory_split(image.parent)}
        return bool(splits & {"val", "test"})

    def is_trained_on(self, image: Path) -> bool:
        """An image can be both trained on and held out, as for two tasks with different splits."""
        return "train" in self._declared_splits.get(image, ()) or not self.is_held_out(image)

    def _read_coco_file(self, path: Path, listing: DirectoryListing) -> None:
        path = path.parent.resolve() / path.name
        file = LabelFile(path, path.relative_to(self.root) if path.is_relative_to(self.root) else Path(path.name))
        if not path.is_relative_to(self.root):
            # Splits often have files of one name, as in train/labels.json and val/labels.json.
            split = get_directory_split(Path(path.parent.name))
            file.relative = Path(path.parent.name, path.name) if split else file.relative
            if self.root / file.relative in listing.other_files:
                file.relative = file.relative.with_stem(f"{path.stem}_external")
        if not isinstance(document := _read_annotation(file, self._index, [CocoDocument.read]), CocoDocument):
            raise ParganError(f"{path} is not a COCO file: it needs the keys 'images' and 'annotations'.")
        root_split = get_root_split(self.root)
        if not path.is_relative_to(self.root) and root_split and document.split not in (None, root_split):
            raise ParganError(f"{path} is named for the {document.split} split, but {self.root} for {root_split}.")
        self.documents.append(document)

    def _reject_documents_of_other_splits(self) -> None:
        """When `val/` is missing, its labels must not go to labelled images of the same name in `train/`."""
        documents = [document for document in self.documents if isinstance(document, CocoDocument | BddDocument)]
        labelled = {
            image
            for document in documents
            for image in document.images
            if document.split and image not in document.ambiguous_images
        }
        for document in documents:
            if conflicts := document.ambiguous_images & labelled:
                self.documents.remove(document)
                self.problems.append(
                    f"{document.path}: no directory holds the {document.split} split, "
                    f"and {min(conflicts)} has labels in another split."
                )

    def _add_file(self, file: LabelFile, is_external: bool = False) -> None:
        if (given := self._coco_file) and file.path.name == given.name and file.path.resolve() == given.resolve():
            return
        try:
            annotation = _read_annotation(file, self._index, _READERS)
        except ParganError as error:
            images = self._index.match_sidecar(file.relative)
            if images and not isinstance(error, UnsupportedFormatError):
                self.invalid_labels |= dict.fromkeys(images, str(error))
            elif images or not is_external:
                self.problems.append(str(error))
            return
        if annotation and is_external and file.is_mask:  # Beside the image, it would have the image's name.
            annotation.relative = Path(_get_label_directory_name(file), annotation.relative)
        if annotation and (annotation.images or not is_external):
            self._add_annotation(annotation)

    def _add_annotation(self, annotation: Annotation) -> None:
        if isinstance(annotation, Document):
            self.documents.append(annotation)
        elif isinstance(annotation, Sidecar):
            for image in annotation.images:
                self.sidecars[image].append(annotation)
            if not annotation.images:
                self.problems.append(f"{annotation.path} belongs to no image.")

    def _collect_splits(self) -> dict[Path, set[Split | None]]:
        splits: dict[Path, set[Split | None]] = defaultdict(set)
        documents = {document.relative: document for document in self.documents}
        for config in self.documents:
            if isinstance(config, YoloConfig):
                by_image: dict[Path, Split] = {}
                for path, split in sorted(config.splits.items()):  # A subdirectory overrides its parent.
                    by_image |= dict.fromkeys(self._index.list_images_under(path), split)
                    if path in documents:
                        documents[path].split = split
                for image, split in by_image.items():
                    splits[image].add(split)
        for document in self.documents:
            for image in document.images if document.split else ():
                splits[image].add(document.split)
        return splits


def _read_annotation(file: LabelFile, index: ImageIndex, readers: Iterable[Reader]) -> Annotation | None:
    try:
        if not file.path.is_file():
            raise ParganError(f"Cannot read {file.path}: it is a broken link or not a regular file.")
        return next(filter(None, (read(file, index) for read in readers)), None)
    except OSError as error:
        raise ParganError(f"Cannot read {file.path}: {error.strerror}.") from None
    except KeyError as error:
        raise ParganError(f"{file.path} has an entry without the key {error}.") from None
    except (TypeError, AttributeError) as error:
        raise ParganError(f"{file.path} has a value of the wrong type: {error}.") from None


def _list_external_labels(directory: Path) -> Iterator[LabelFile]:
    """The files in `labels/train` and its like, when `directory` is `images/train` or `images`."""
    for path in (Path(os.path.abspath(directory)), directory.resolve()):  # noqa: PTH100 (keeps links)
        image_root = next((parent for parent in (path, *path.parents) if is_image_directory(parent.name)), None)
        siblings = sorted(image_root.parent.glob("*")) if image_root else []
        label_roots = [
            sibling / path.relative_to(image_root)
            for sibling in siblings
            if image_root and is_label_directory(sibling.name)
        ]
        if label_roots := [label_root for label_root in label_roots if label_root.is_dir()]:
            for label_root in label_roots:
                listing = scan_directory(label_root)
                for file in listing.other_files:
                    yield LabelFile(file, file.relative_to(label_root))
                for file in (*listing.photos, *listing.masks):
                    yield LabelFile(file, file.relative_to(label_root), is_mask=True)
            return


def _get_label_directory_name(file: LabelFile) -> str:
    return next(name for name in reversed(file.path.parts[: -len(file.relative.parts)]) if is_label_directory(name))
