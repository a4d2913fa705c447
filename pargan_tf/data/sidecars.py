"""Finding the image that a per-image file belongs to, in time that does not grow with the images of that name."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from os.path import lexists
from pathlib import Path

from pargan_tf.data.names import fold_name, get_directory_split, split_stem, strip_roles
from pargan_tf.media.image_io import SUFFIXES

_MAX_NAME_SUFFIXES = 3  # As in `<stem>_gtFine_labelIds` and `<stem>_train_id`.
_MAX_IMAGES_PER_LABEL = 16
_MIN_TAIL_FRACTION = 0.25  # Of a directory's images, which may come from four cameras.
Directories = set[Path]
ImageTable = dict[str, dict[Path, list[Path]]]  # By a folded part of the name, then by directory.


class SidecarIndex:
    """The images of a data set, by name and by directory.

    Args:
        root: The path of the data set.
        images: Paths relative to `root`.

    Example:
        >>> SidecarIndex(Path("kitti"), [Path("image_2/7.png")]).match_sidecar(Path("calib/7.txt"))
        [PosixPath('image_2/7.png')]
    """

    def __init__(self, root: Path, images: Iterable[Path]) -> None:
        self.root, self.images = root, list(images)
        self.by_name: ImageTable = {}
        self.by_stem: ImageTable = {}
        self.by_directory: dict[Path, list[Path]] = defaultdict(list)
        self._by_base: ImageTable = {}
        self._by_numbers: ImageTable = {}
        self._by_key: dict[tuple[str, ...], Directories] = defaultdict(set)
        self._by_ancestor: dict[Path, Directories] = defaultdict(set)
        self._by_component: dict[str, Directories] = defaultdict(set)
        self._by_split: dict[str | None, Directories] = defaultdict(set)
        for image in self.images:
            self.by_directory[image.parent].append(image)
        for directory in self.by_directory:
            self._index_names(directory)
            self._by_key[key := strip_roles(directory.parts)].add(directory)
            self._by_split[get_directory_split(directory)].add(directory)
            for ancestor in (directory, *directory.parents):
                self._by_ancestor[ancestor].add(directory)
            for name in key:
                self._by_component[name].add(directory)
        self._list_scopes = cache(self._compute_scopes)

    def match_sidecar(self, label: Path, allow_suffix: bool = False) -> list[Path]:
        """The images of the stem of `label`, which lie beside it or else in the nearest parallel directories.

        Args:
            label: A path relative to the root.
            allow_suffix: Also match `<image stem>_<suffix>`. Only a mask's suffix may be a number.
        """
        stem = fold_name(label.stem)
        for prefix in (stem, *(_list_prefixes(stem, label.suffix.lower() in SUFFIXES) if allow_suffix else ())):
            for table in (self.by_stem, self.by_name, self._by_base):
                if images := self._find_images(label, table.get(prefix, {})):
                    return [image for image in images if label.stem == image.stem] or images
        return []

    def match_numbers(self, label: Path, series_length: float) -> list[Path]:
        """The images whose names have the numbers of `label`, as `img_01.jpg` for `gt_01.txt`.

        That could be a coincidence, so its series of `series_length` files must cover most of their directory.
        """
        numbers = _extract_numbers(label.stem)
        images = self._find_images(label, self._by_numbers.get(numbers, {})) if numbers else []
        return [image for image in images if 2 * series_length > len(self.by_directory[image.parent])]

    def _index_names(self, directory: Path) -> None:
        """A base is a stem without an ending that the directory's images share, such as `_rgb`."""
        stems = {image: fold_name(image.stem) for image in self.by_directory[directory]}
        bases = {stem: _list_prefixes(stem, allow_numbers=False) for stem in stems.values()}
        tail_counts = Counter(stem[len(base) :] for stem in bases for base in bases[stem])
        for image, stem in stems.items():
            keys = [(self.by_name, fold_name(image.name)), (self._by_numbers, _extract_numbers(stem))]
            keys += [(self.by_stem, name) for name in {stem, split_stem(stem)[0]}]
            keys += [
                (self._by_base, base)
                for base in bases[stem]
                if tail_counts[stem[len(base) :]] >= _MIN_TAIL_FRACTION * len(stems)
            ]
            for table, key in keys:
                table.setdefault(key, {}).setdefault(directory, []).append(image)

    def _find_images(self, label: Path, candidates: dict[Path, list[Path]]) -> list[Path]:
        for scope in self._list_scopes(label.parent) if candidates else ():
            images = sorted(islice(iter_images(candidates, scope), _MAX_IMAGES_PER_LABEL + 1))
            if 0 < len(images) <= _MAX_IMAGES_PER_LABEL:
                scores = {image: _count_shared_words(label, image) for image in images} if images[1:] else {}
                nearest = (image for image in images if not scores or scores[image] == max(scores.values()))
                return [image for image in nearest if not self._has_nearer_label(image, label)]
        return []

    def _has_nearer_label(self, image: Path, label: Path) -> bool:
        """`labels/clip2/0.txt` has lost its image if `images/clip1/0.jpg` has `labels/clip1/0.txt`."""
        names, own_names = set(image.parent.parts) - set(label.parts), set(label.parent.parts) - set(image.parts)
        others = (
            Path(*(name if part == own_name else part for part in label.parts))
            for name in names
            for own_name in own_names
        )
        return any(other.parent not in self.by_directory and lexists(self.root / other) for other in others)

    def _compute_scopes(self, directory: Path) -> list[Directories]:
        """The directories that may hold the images of the files in `directory`, most specific first."""
        key = strip_roles(directory.parts)
        anchor = next((parent for parent in directory.parents if parent in self._by_ancestor), Path())
        # As in BDD100K's labels/sem_seg/masks/train and images/10k/train, each side may have levels of its own.
        constraints = [self._by_ancestor[anchor], *filter(None, map(self._by_component.get, key))]
        scope, *others = sorted(constraints, key=len)
        scope = scope.intersection(*others) if others else scope
        if split := get_directory_split(directory):
            scope = scope & self._by_split[split] or scope & self._by_split[None]
        return [{directory}, self._by_key.get(key, set()), scope]


def iter_images(images_by_directory: dict[Path, list[Path]], directories: Directories) -> Iterator[Path]:
    """Iterates over the smaller of the two collections."""
    smaller, larger = sorted((images_by_directory, directories), key=len)
    return (image for directory in smaller if directory in larger for image in images_by_directory[directory])


def _list_prefixes(stem: str, allow_numbers: bool) -> list[str]:
    """`a_b_c` gives `a_b` and `a`."""
    prefixes: list[str] = []
    while len(prefixes) < _MAX_NAME_SUFFIXES and (match := re.fullmatch(r"(.+)[-_.](.*)", stem)):
        if match[2].isdecimal() and not allow_numbers:
            break
        prefixes.append(stem := match[1])
    return prefixes


def _extract_numbers(stem: str) -> str:
    return " ".join(re.findall(r"\d+", stem))


def _count_shared_words(label: Path, image: Path) -> int:
    """So that `label_2/` goes with `image_2/` and not `image_3/`, and `valannot/` with `val/`."""
    label_words, image_words = (
        set(re.findall(r"[^\W\d_]+|\d+", fold_name(str(path.with_suffix(""))))) for path in (label, image)
    )
    return sum(
        word in label_words or (len(word) > 2 and word.isalpha() and any(word in other for other in label_words))
        for word in image_words
    )
