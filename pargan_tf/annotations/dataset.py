"""Reading all the labels of a data set, in whichever formats it has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path

from pargan_tf.annotations.base import Annotation, Document, LabelFile, Reader, Sidecar, UnsupportedFormatError
from pargan_tf.annotations.bdd import BddDocument, BddFrameFile
from pargan_tf.annotations.boxes import Box
from pargan_tf.annotations.caches import PixelCache
from pargan_tf.annotations.class_names import ClassNameFinder
from pargan_tf.annotations.coco import CocoDocument, assign_ids
from pargan_tf.annotations.external import iter_external_files
from pargan_tf.annotations.kitti import PixelBoxFile
from pargan_tf.annotations.labelme import LabelMeFile
from pargan_tf.annotations.masks import CityscapesPolygons, Mask
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.annotations.names import find_tail
from pargan_tf.annotations.pairs import PairList
from pargan_tf.annotations.unknown import read_unknown_file
from pargan_tf.annotations.voc import VocFile, VocImageSet
from pargan_tf.annotations.yolo import YoloConfig, YoloFile, YoloImageList, is_yolo_directory
from pargan_tf.data.listing import DirectoryListing
from pargan_tf.data.names import Split, get_directory_split, get_root_split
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
    PairList.read,
    YoloImageList.read,
    VocImageSet.read,
    PixelBoxFile.read,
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
        caches: The files that are left out because they hold an image's pixels.
        tails: The endings of image stems that label names replace, such as `_rgb` where they have `_gt`.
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
        self.caches: list[Path] = []
        photos, masks = ([path.relative_to(root) for path in paths] for paths in (listing.photos, listing.masks))
        self._index = ImageIndex(root, [*photos, *absent_images])
        self._coco_file = coco_file

        if coco_file:
            self._read_coco_file(coco_file, listing)
        files = [(None, LabelFile(path, path.relative_to(root))) for path in listing.other_files]
        self._add_files([*files, *iter_external_files(directory, self._index)])
        self._reject_documents_of_other_splits()
        assign_ids([document for document in self.documents if isinstance(document, CocoDocument)])
        for document in self.documents:
            if isinstance(document, CocoDocument):
                document.attach_masks(self._index, masks)
            self.problems += document.problems
        named_masks = [mask for document in self.documents for mask in document.masks]
        for mask in {(mask.path, *mask.images): mask for mask in named_masks}.values():
            self._add_annotation(mask)
        named_paths = {mask.relative for mask in named_masks}
        self._add_files([(None, LabelFile(root / mask, mask, True)) for mask in masks if mask not in named_paths])
        self.images = [photo for photo in photos if photo not in named_paths]
        self.tails = {find_tail(image, file.path) for image, files in self.sidecars.items() for file in files} - {""}
        self._check_yolo_files(ClassNameFinder(root, listing.other_files))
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

    def iter_sidecars(self) -> Iterator[Sidecar]:
        return iter(dict.fromkeys(chain.from_iterable(self.sidecars.values())))

    def read_boxes(self, image: Path) -> tuple[list[Box], tuple[int, int]]:
        """The boxes and the upright (width, height) of `image`. Raises ParganError if a label is wrong for a copy."""
        boxes: dict[tuple, Box] = {}  # By corners, because several formats can describe one object.
        size = read_upright_size(self.root / image)
        for label in self._box_sources.get(image, ()):
            label.check_orientation(self.root, image, size)
            boxes |= {box[:4]: box for box in label.read_boxes(image, size) if box.category or box[:4] not in boxes}
        return sorted(boxes.values()), size

    def get_primary_image(self, image: Path) -> Path:
        """The first of the images that share a label file with `image`, as a stereo pair shares its calibration."""
        others = (other for sidecar in self.sidecars.get(image, ()) for other in sidecar.images if other < image)
        return min((other for other in others if (self.root / other).exists()), default=image)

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

    def _add_files(self, files: list[tuple[Path | None, LabelFile]]) -> None:
        """Each file comes after its `Sidecar.source_root`."""
        series_lengths, copied = Counter(file.series for _, file in files), []
        matched_series, matched_suffixes = set(), set()
        for source_root, listed in files:
            file = replace(listed, series_length=series_lengths[listed.series])  # Its parsed content is not retained.
            annotation = self._read_file(file, is_external=bool(source_root))
            if not annotation or (source_root and not annotation.images):
                continue
            if source_root and isinstance(annotation, Sidecar):
                annotation.source_root = source_root
            if isinstance(annotation, Sidecar) and annotation.images:
                matched_series.add(file.series)
                matched_suffixes.add((file.path.parent, file.suffix))
            if type(annotation) is Document:
                copied.append((listed, annotation))
            else:
                self._add_annotation(annotation)
        for file, document in copied:
            # Among the labels of other images, a numbered file has lost its own.
            is_numbered = (
                any(map(str.isdecimal, file.path.stem)) and file.relative.parent not in self._index.by_directory
            )
            is_orphan = file.series in matched_series or (
                is_numbered and (file.path.parent, file.suffix) in matched_suffixes
            )
            self._add_annotation(Sidecar(file) if is_orphan else document)

    def _check_yolo_files(self, finder: ClassNameFinder) -> None:
        configs = [document for document in self.documents if isinstance(document, YoloConfig)]
        has_keypoints, by_directory = any(config.has_keypoints for config in configs), defaultdict(list)
        for image, sidecars in self.sidecars.items():
            for sidecar in sidecars:
                if isinstance(sidecar, YoloFile):
                    by_directory[sidecar.path.parent, self.root / image.parent].append(sidecar)
        for (directory, image_directory), labels in by_directory.items():
            if is_yolo_directory(labels, image_directory, bool(configs)):
                names = finder.find_names(directory, image_directory, max(label.highest_index for label in labels))
                for label in labels:
                    label.has_keypoints, label.class_names = has_keypoints, names
                    self.invalid_labels |= dict.fromkeys(label.images if label.fault else (), label.fault)

    def _read_file(self, file: LabelFile, is_external: bool) -> Annotation | None:
        if (given := self._coco_file) and file.path.name == given.name and file.path.resolve() == given.resolve():
            return None
        try:
            return _read_annotation(file, self._index, _READERS)
        except ParganError as error:
            images = self._index.match_sidecar(file.relative)
            if images and not isinstance(error, UnsupportedFormatError):
                self.invalid_labels |= dict.fromkeys(images, str(error))
            elif images or not is_external:
                self.problems.append(str(error))
            return None

    def _add_annotation(self, annotation: Annotation) -> None:
        if isinstance(annotation, PixelCache):
            self.caches.append(annotation.path)
        elif isinstance(annotation, Document):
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
