"""Converts what earlier releases stored. No other module knows those formats.

A stored config states every setting, so one that it lacks was added later. A new setting therefore needs no new format
version, only its former value in `_FORMER_VALUES`.
"""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from pargan_tf.config.generators import GENERATORS, ResnetSettings
from pargan_tf.config.objectives import OBJECTIVES, PatchGanSettings
from pargan_tf.config.schema import Config
from pargan_tf.errors import ParganError

Arrays = dict[str, np.ndarray]

# For each kind of generator or objective, the values that give the behavior from before each setting existed.
_FORMER_VALUES: dict[str, dict[str, dict[str, Any]]] = {
    "gain": {"generator": {"margin": 0}},
    "unet": {
        "generator": {"imagenet_features": False, "gamma_interpolation": False, "fine_filters": 0, "edge_aware": False}
    },
    "cycle": {
        "loss": {"cycle_noise": 0.0, "regressor_half_life": 0},
        "discriminator": {"jitter": 0.0, "statistics": False},
    },
    "one_sided": {
        "loss": {"structure_delta": 0.0, "relativistic": False, "penalty": 0.0, "style": 0.0},
        "discriminator": {"grid_size": 18, "window": False},
    },
}
_FORMER_TOP_LEVEL_VALUES = {"uses_per_read": 1, "graded_images": 0, "validation_images": 0}
_RETIRED_ARGUMENTS = ("mixture_discriminator", "mixing_weight", "mixed_training")
_NETWORK_PREFIX = re.compile(r"(adam\.\w+\.(mean|square)\.)?(G|F|D_X|D_Y|D_M|R)\.|average\.")
_EMBEDDING_SIZE = 64
_RENAMES = (
    (r"\.(\d+)\.", r"_\1."),
    (r"\b(blocks|convs)_", "block_"),
    (r"^scales_", "scale_"),
    (r"\.affine\.", "."),
    (r"^statistics\.score\.", "statistics_score."),
    (r"^drawing\.pixels\.", "subpixel.projection."),
    (r"^drawing\.", "subpixel."),
    (r"\.conv\.", ".block."),
)


def is_stored_config(settings: dict[str, Any]) -> bool:
    """Whether a task file is a run's `config.yaml`, which states every setting."""
    has_sections = all(isinstance(settings.get(name), dict) for name in ("generator", "loss", "discriminator"))
    return has_sections and {"preset", "strategy", "keep_checkpoints", "cache_gigabytes"} <= settings.keys()


def migrate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's `config.yaml` as the current release states it."""
    if not is_stored_config(settings):
        return settings
    if "kind" not in settings["loss"] and settings["generator"].get("kind") in GENERATORS:
        settings = settings | _split_flat_sections(settings)
    for name in ("generator", "loss"):
        for section, values in _FORMER_VALUES.get(str(settings[name].get("kind")), {}).items():
            settings = settings | {section: values | settings[section]}
    return _FORMER_TOP_LEVEL_VALUES | settings


def _split_flat_sections(settings: dict[str, Any]) -> dict[str, Any]:
    """Each section once held the settings of every kind. Keep those that apply."""
    generator, loss, discriminator = (dict(settings[name]) for name in ("generator", "loss", "discriminator"))
    generator["use_mixer"] = len(settings.get("targets") or ()) > 1 and bool(loss.get("mixing"))
    loss["kind"] = "one_sided" if discriminator.get("backbone_blocks") else "cycle"
    objective = OBJECTIVES[loss["kind"]]
    classes = GENERATORS[generator["kind"]], objective, objective.discriminator_class
    sections = {"generator": generator, "loss": loss, "discriminator": discriminator}
    return {
        name: {key: value for key, value in section.items() if key in settings_class.model_fields}
        for (name, section), settings_class in zip(sections.items(), classes, strict=True)
    }


def migrate_arguments(class_name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """A network's constructor arguments from a `.keras` file, as the current release takes them."""
    arguments = {name: value for name, value in arguments.items() if name not in _RETIRED_ARGUMENTS}
    if class_name == "UnetGenerator":
        arguments.setdefault("imagenet_features", arguments.pop("use_imagenet_features", False))
        return _FORMER_VALUES["unet"]["generator"] | arguments
    if class_name == "OneSidedParGAN":
        arguments.pop("target_discriminator", None)
        return {"structure_delta": 0.0, "relativistic": False, "penalty_weight": 0.0} | arguments
    return arguments


def migrate_arrays(arrays: Arrays, metadata: dict[str, str], config: Config) -> Arrays:
    """The contents of a checkpoint or a `generator.safetensors` in the current format.

    The file states its own version, because a resumed run can hold checkpoints that are older than its `model.json`.
    """
    if "format_version" not in metadata:
        arrays = _migrate_format_3(arrays, config)
    # The mixer is frozen, at the average that the model translates with.
    return arrays | {f"G.{name[8:]}": array for name, array in arrays.items() if name.startswith("average.mixer.")}


def _migrate_format_3(arrays: Arrays, config: Config) -> Arrays:
    try:
        if "step" not in arrays:
            return _migrate_network(arrays, "G", 1, config)
        groups: dict[tuple[str, str, int], Arrays] = defaultdict(dict)
        migrated = {}
        for name, array in arrays.items():
            if match := _NETWORK_PREFIX.match(name):
                # Where a weight is scaled by s, its gradient is scaled by 1 / s.
                exponent = {None: 1, "mean": -1, "square": -2}[match[2]]
                groups[match[0], match[3] or "G", exponent][name[match.end() :]] = array
            else:
                migrated[name] = array
        for (prefix, network, exponent), group in groups.items():
            migrated |= {prefix + k: v for k, v in _migrate_network(group, network, exponent, config).items()}
        return migrated
    except KeyError as error:
        raise ParganError(f"The stored weights do not fit the stored config: {error} is missing.") from None


def _migrate_network(arrays: Arrays, network: str, exponent: int, config: Config) -> Arrays:
    renamed = {}
    for name, array in arrays.items():
        path, _, weight = name.rpartition(".")
        is_convolution = f"{path}.kernel" in arrays and arrays[f"{path}.kernel"].ndim == 4
        for pattern, replacement in _RENAMES:
            name = re.sub(pattern, replacement, name)
        renamed[name.removesuffix(weight) + "conv." * is_convolution + weight] = array
    if network.startswith("D"):
        _split_embedding_kernels(renamed, _list_conditioned_discriminator_blocks(config))
    elif network != "R" and config.generator.kind == "gain":
        _complete_gain_generator(renamed, exponent)
    elif network != "R":
        _split_embedding_kernels(renamed, _list_conditioned_generator_blocks(config))
        for name in ("up_0.conv.kernel", "up_1.conv.kernel"):  # Conv2DTranspose has the input channels last.
            renamed[name] = renamed[name].transpose(0, 1, 3, 2)
    return {name: np.ascontiguousarray(array) for name, array in renamed.items()}


def _list_conditioned_generator_blocks(config: Config) -> list[str]:
    assert isinstance(config.generator, ResnetSettings)
    p_input = config.generator.p_input
    blocks = ["up_0"] + ["down_0", "down_1", "down_2"] * (p_input == "encoder")
    return [] if p_input == "none" else blocks + ["up_1", "up_2"] * (p_input == "decoder" or config.generator.skips)


def _list_conditioned_discriminator_blocks(config: Config) -> list[str]:
    settings = config.discriminator
    assert isinstance(settings, PatchGanSettings)
    every = [*(f"block_{index + 1}" for index in range(settings.layers)), "score"]
    blocks = {"once": ["block_1"], "every": every}.get(settings.p_input, [])
    return [f"scale_{scale}.{block}" for scale in range(settings.scales) for block in blocks]


def _split_embedding_kernels(arrays: Arrays, blocks: list[str]) -> None:
    """One kernel covered both the image's channels and the embedding's."""
    for block in blocks:
        parts = np.split(arrays[f"{block}.conv.kernel"], [-_EMBEDDING_SIZE], axis=2)
        arrays[f"{block}.conv.kernel"], arrays[f"{block}.embedding.kernel"] = parts


def _complete_gain_generator(arrays: Arrays, exponent: int) -> None:
    """Add the branches that were optional, with zeros, which leave the output as it was."""
    joined_width, fine_width = arrays["coarse.kernel"].shape
    outputs = [f"{layer}.{weight}" for layer in ("head", "direct") for weight in ("kernel", "bias")]
    kernels: dict[str, tuple[int, ...]] = {"slope": (joined_width, fine_width)}
    kernels["subpixel.block.conv"] = (3, 3, joined_width // 2, joined_width)
    kernels["subpixel.projection"] = (joined_width, 4 * fine_width)

    if "subpixel.projection.kernel" not in arrays:  # The offsets were then tanh(x / 4) instead of tanh(x / 2).
        for name in outputs:
            arrays[name] = arrays[name].copy()
            arrays[name][..., 3:6] *= 0.5**exponent
    for layer, shape in kernels.items():
        arrays.setdefault(f"{layer}.kernel", np.zeros(shape, np.float32))
        arrays.setdefault(f"{layer}.bias", np.zeros(shape[-1], np.float32))

    if len(arrays["head.bias"]) == 6:  # No saturation map.
        for name in outputs:
            arrays[name] = np.insert(arrays[name], 6, 0, axis=-1)
        if (kernel := arrays.get("mixer.hidden.kernel")) is not None:  # Rows: the features, then each effect's maps.
            arrays["mixer.hidden.kernel"] = np.insert(kernel, range(fine_width + 6, len(kernel) + 1, 6), 0, axis=0)
