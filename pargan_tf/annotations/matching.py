"""Finding the images that a label file names, in time that does not grow with the number of images of that name."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pargan_tf.annotations.names import Variant
from pargan_tf.data.file_index import normalize_path
from pargan_tf.data.names import fold_name, get_directory_split, get_file_split, strip_roles
from pargan_tf.data.sidecars import Directories, SidecarIndex, iter_images


class Reference(NamedTuple):
    """An image that a label file names, and the directory that the written path starts from."""

    image: Path
    base: Path

    def format_path(self, variant: Variant) -> str:
        """The path of `variant`, written as the label file writes that of the image."""
        return posixpath.relpath(f"/{variant.path.as_posix()}", f"/{self.base.as_posix()}")


class ImageIndex(SidecarIndex):
    """Also resolves written paths, for which `root` must be absolute.

    Attributes:
        frame_counts: The number of images in each directory, and in all of them.
    """

    def __init__(self, root: Path, images: Iterable[Path]) -> None:
        super().__init__(root, images)
        self.frame_counts = {len(self.images), *map(len, self.by_directory.values())}
        self._by_ending: dict[tuple[str, ...], Directories] = defaultdict(set)
        self._by_last_component: dict[str, Directories] = defaultdict(set)
        for directory in self.by_directory:
            key, parts = strip_roles(directory.parts), tuple(map(fold_name, (root / directory).parts))
            self._by_last_component[key[-1] if key else ""].add(directory)
            for start in range(len(parts)):
                self._by_ending[parts[start:]].add(directory)

    def has_image(self, image: Path) -> bool:
        return image in self.by_name.get(fold_name(image.name), {}).get(image.parent, ())

    def has_directory(self, name: str) -> bool:
        """Whether a directory of this name holds images."""
        return (fold_name(name),) in self._by_ending

    def list_images_under(self, directory: Path) -> list[Path]:
        return [image for parent in sorted(self._by_ancestor.get(directory, ())) for image in self.by_directory[parent]]

    def resolve(self, label: Path, names: Sequence[str], by_stem: bool = False) -> list[Reference | str]:
        """For each image path written in a label file, its image, or else the reason that there is none.

        Args:
            label: The label file, relative to the root. Its directory and name decide between images of one name.
            names: The paths as written: relative to any directory, or absolute on any machine.
            by_stem: The paths have no suffix.
        """
        anchor = next((parent for parent in label.parents if parent in self._by_ancestor), Path())
        table = self.by_stem if by_stem else self.by_name
        terms = {*strip_roles(label.parent.parts), *_list_word_sequences(fold_name(label.stem))}
        paths = [posixpath.split(posixpath.normpath(fold_name(name))) for name in names]
        scope = self._by_ancestor[anchor]
        if split := get_file_split(label):
            # Another split's image of the same name is never a substitute for a missing one.
            scope = scope & self._by_split[split] or scope
        if any(
            any(islice(iter_images(table.get(name, {}), scope), 1, 2)) for directory, name in paths if not directory
        ):
            for term in sorted(terms & self._by_component.keys(), key=lambda term: (-len(term), term)):
                scope = scope & self._by_component[term] or scope

        @cache
        def list_scopes(directory: str) -> list[tuple[Directories, Path | None, bool]]:
            """Where to look, in order. Each has its base directory if that is known, and whether it is a guess."""
            parts = tuple(filter(None, directory.split("/")))
            beside = fold_name(posixpath.normpath(f"{(self.root / label.parent).as_posix()}/{directory}"))
            exact = self._by_ending.get(tuple(map(fold_name, Path(beside).parts)), set())
            if not parts:
                return [(exact & scope, None, False), (scope, None, False)]
            if ending := self._by_ending.get(parts):
                nearby = ending & self._by_ancestor[anchor] or ending
                return [(exact, label.parent, False), (ending & scope, None, False), (nearby, None, False)]
            known = {"", *terms, *strip_roles(parts), *strip_roles(anchor.parts)}
            written_split = get_directory_split(Path(*parts))
            guesses = {
                candidate
                for name in known
                for candidate in self._by_last_component.get(name, set()) & scope
                if known.issuperset(strip_roles(candidate.parts))
                and get_directory_split(candidate) in (None, written_split or get_directory_split(candidate))
            }
            return [(exact, label.parent, False), (guesses, anchor, True)]

        results: list[Reference | str] = []
        guessed = []
        for written, (directory, name) in zip(names, paths, strict=True):
            results.append("is not among the images")
            for directories, base, is_guess in list_scopes(directory):
                if images := sorted(iter_images(table.get(name, {}), directories)):
                    results[-1] = self._choose_image(images, written, base)
                    guessed += [len(results) - 1] * is_guess
                    break
        claims = {
            (result.image, path) for result, path in zip(results, paths, strict=True) if type(result) is Reference
        }
        claim_counts = Counter(image for image, _ in claims)
        for index in guessed:
            if isinstance(result := results[index], Reference) and claim_counts[result.image] > 1:
                results[index] = "is not among the images"
        return results

    def _choose_image(self, images: list[Path], written: str, base: Path | None) -> Reference | str:
        written = posixpath.normpath(normalize_path(written))
        if len(images) > 1:
            name = posixpath.basename(written)
            images = [image for image in images if name in (image.name, image.stem)] or images
            first = (self.root / images[0]).resolve()
            if any((self.root / image).resolve() != first for image in images):
                return f"matches several images, such as {images[0]} and {images[1]}"
        image = min(images, key=lambda image: len(image.parts))
        return Reference(image, base or image.parents[min(written.count("/"), len(image.parts) - 1)])


def _list_word_sequences(stem: str) -> set[str]:
    """`a_b` gives `a`, `b` and `a_b`."""
    words = list(re.finditer(r"[^-_. ]+", stem))
    return {stem[first.start() : last.end()] for index, first in enumerate(words) for last in words[index:]}
