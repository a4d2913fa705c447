"""Finding a domain's images in the directory layouts that data sets come in."""

import re
from pathlib import Path

from pargan_tf.data.listing import is_system_file, list_files
from pargan_tf.data.splits import Split, split_by_frame_order, split_by_hash
from pargan_tf.errors import ParganError, suggest_name
from pargan_tf.utils.console import log_info

_SYNTHIA_DIRECTORY = re.compile(r"synthia-seqs-(\d+)-(\w+)")
_SYNTHIA_TEST_SEQUENCE = "06"
_INIT_DIRECTORIES = {"day": "sunny", "rain": "rainy"}


def find_domain(root: Path, name: str, index: int) -> Split:
    """Return the train and test files of one domain.

    Args:
        root: The data directory, in any layout of docs/data.md.
        name: The domain's name, in any case.
        index: The domain's index in the task, with the source at 0. It picks CycleGAN's A or B.
    """
    directories = _list_subdirectories(root)
    key = name.casefold()
    if domain_directory := directories.get(key) or directories.get(_INIT_DIRECTORIES.get(key, "")):
        splits = _list_subdirectories(domain_directory)
        return (
            _split_directories(splits["train"], splits.get("test") or splits.get("val"))
            if "train" in splits
            else _split_directories(domain_directory)
        )
    if key in _list_subdirectories(directories.get("train")):
        return _split_directories(
            _list_subdirectories(directories["train"])[key],
            _list_subdirectories(directories.get("test") or directories.get("val")).get(key),
        )
    if "traina" in directories:
        return _find_cyclegan_domain(directories, name, index)
    matches = [match for directory in directories if (match := _SYNTHIA_DIRECTORY.fullmatch(directory))]
    if sequences := {match[1]: directories[match[0]] for match in matches if match[2] == key}:
        return _find_synthia_domain(sequences, name)
    raise ParganError(
        f"{root} has no directory for '{name}'. {suggest_name(name, sorted({m[2] for m in matches}) or directories)}"
    )


def identify_paper_dataset(root: Path) -> str | None:
    """Return "SYNTHIA" or "INIT" if the directory `root` has the layout that the data set is published in."""
    directories = _list_subdirectories(root)
    if any(map(_SYNTHIA_DIRECTORY.fullmatch, directories)):
        return "SYNTHIA"
    has_recordings = any(next(path.glob("video_data_*/"), None) for path in directories.values())
    return "INIT" if "sunny" in directories and has_recordings else None


def _list_subdirectories(directory: Path | None) -> dict[str, Path]:
    children = sorted(directory.iterdir()) if directory else []
    return {path.name.casefold(): path for path in children if not is_system_file(path.name) and path.is_dir()}


def _split_directories(train: Path, test: Path | None = None) -> Split:
    held_out = list_files(test) if test else []
    return Split(list_files(train), held_out) if held_out else split_by_hash(list_files(train), train)


def _find_cyclegan_domain(directories: dict[str, Path], name: str, index: int) -> Split:
    letter = name.lower() if len(name) == 1 else chr(ord("a") + index)
    if f"train{letter}" not in directories:
        raise ParganError(f"{directories['traina'].parent} has no train{letter.upper()}/ for '{name}'.")
    log_info(f"Reading '{name}' from train{letter.upper()}/.")
    return _split_directories(directories[f"train{letter}"], directories.get(f"test{letter}"))


def _find_synthia_domain(sequences: dict[str, Path], name: str) -> Split:
    # Depth/ and GT/ hold PNGs too.
    frames = {number: list_files(directory / "RGB") for number, directory in sequences.items()}
    if len(frames) == 1:
        log_info(f"SYNTHIA: only sequence {min(frames)} has '{name}', so the last fifth of its frames is held out.")
        return split_by_frame_order(frames[min(frames)])
    held_out = _SYNTHIA_TEST_SEQUENCE if _SYNTHIA_TEST_SEQUENCE in frames else max(frames)
    if held_out != _SYNTHIA_TEST_SEQUENCE:
        log_info(f"SYNTHIA: sequence {_SYNTHIA_TEST_SEQUENCE} has no '{name}', so sequence {held_out} is held out.")
    return Split([file for number in sorted(frames) if number != held_out for file in frames[number]], frames[held_out])
