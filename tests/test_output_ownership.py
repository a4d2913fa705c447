"""A state machine over `translate` and `augment` in one output directory."""

import itertools
import json
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from pargan_tf.augmentation.job import augment_dataset
from pargan_tf.augmentation.plan import AugmentOptions, AugmentPlan
from pargan_tf.data.images import read_image
from pargan_tf.errors import ParganError
from pargan_tf.jobs.batch import translate_files
from pargan_tf.jobs.outputs import find_inputs
from tests.fake_model import FakeModel, darken_image, list_names, read_files, read_manifests, write_file
from tests.helpers import compute_difference, save_image

STEMS = "abc"
FORMATS = st.sampled_from(["png", "jpg"])
NIGHTS = st.sampled_from([0.2, 0.9])
INTERRUPTS = st.sampled_from([None, None, None, 0, 1, 2])


class OutputDirectoryMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.dataset, self.output_directory = self.root / "set", self.root / "out"
        self.output_directory.mkdir()
        self.user_files, self.edit_numbers = {}, itertools.count()
        for stem in STEMS:
            self.restore_input(stem)
            write_file(self.dataset / f"labels/{stem}.txt", stem)
        images = [{"id": stem, "file_name": f"images/{stem}.png"} for stem in STEMS]
        annotations = [{"id": stem, "image_id": stem, "caption": stem} for stem in STEMS]
        write_file(self.dataset / "coco.json", json.dumps({"images": images, "annotations": annotations}))

    def teardown(self):
        shutil.rmtree(self.root)

    def get_pixels(self, stem):
        return np.full((8, 8, 3), 150 + 50 * STEMS.index(stem), np.uint8)

    def assert_translated(self, name, stem, night):
        if name not in self.user_files:
            expected = darken_image(self.get_pixels(stem), night)
            assert compute_difference(read_image(self.output_directory / name), expected).max() <= 1

    def list_readable_stems(self):
        return [path.stem for path in sorted(self.dataset.glob("images/*")) if path.exists()]

    def run_job(self, job, interrupt_after):
        """Returns the report, or None if the job was refused or interrupted."""
        result_counter = itertools.count()

        def check_for_interrupt():
            if next(result_counter) == interrupt_after:
                raise KeyboardInterrupt

        inputs, stems, report = read_files(self.dataset), self.list_readable_stems(), None
        orphans = [name for name in list_names(self.output_directory) if Path(name).name[0] in set(STEMS) - set(stems)]
        orphans = [name for name in orphans if not name.endswith(".json")]
        try:
            with suppress(KeyboardInterrupt):
                report = job(FakeModel(check_for_interrupt))
        except ParganError as error:
            is_foreign = any(f"{name} exists and pargan did not write it" in str(error) for name in self.user_files)
            assert is_foreign or (not stems and "nothing to translate" in str(error))
        assert read_files(self.dataset) == inputs and set(orphans) <= set(list_names(self.output_directory))
        return report

    @rule(night=NIGHTS, image_format=FORMATS, interrupt_after=INTERRUPTS)
    def run_translate(self, night, image_format, interrupt_after):
        def translate_dataset(model):
            inputs = find_inputs([self.dataset], self.output_directory)
            return translate_files(model, inputs, {"night": (night, night)}, self.output_directory, image_format)

        if self.run_job(translate_dataset, interrupt_after):
            for stem in self.list_readable_stems():
                self.assert_translated(f"images/{stem}.{image_format}", stem, night)

    @rule(
        night=NIGHTS,
        image_format=FORMATS,
        copies=st.integers(1, 3),
        shard_count=st.sampled_from([1, 1, 2]),
        interrupt_after=INTERRUPTS,
    )
    def run_augment(self, night, image_format, copies, shard_count, interrupt_after):
        for shard_index in range(shard_count):
            options = AugmentOptions(copies, 0, shard_index, shard_count, image_format)

            def augment_shard(model, options=options):
                plan = AugmentPlan(self.dataset, self.output_directory, options)
                return augment_dataset(model, plan, {"night": (night - 0.1, night)})

            if not self.run_job(augment_shard, interrupt_after):
                return
        rows = {row["output"]: float(row["night"]) for row in read_manifests(self.output_directory)}
        for stem, copy_index in itertools.product(self.list_readable_stems(), range(copies)):
            if (name := f"images/{stem}_{copy_index}.{image_format}") not in self.user_files:
                assert night - 0.1 <= rows[name] <= night

    @rule(position=st.integers(0, 50))
    def edit_output(self, position):
        if names := [name for name in list_names(self.output_directory) if not name.startswith("manifest")]:
            name = names[position % len(names)]
            self.save_user_file(name, (self.output_directory / name).read_bytes())

    @rule(name=st.sampled_from(["images/a.png", "images/b_1.jpg", "labels/c_2.txt", "notes.txt"]))
    def add_user_file(self, name):
        self.save_user_file(name, b"mine")

    def save_user_file(self, name, content):
        self.user_files[name] = content + b" " * (1 + next(self.edit_numbers))
        write_file(self.output_directory / name, self.user_files[name])

    @rule(stem=st.sampled_from(STEMS), leaves_broken_link=st.booleans())
    def remove_input(self, stem, leaves_broken_link):
        (path := self.dataset / f"images/{stem}.png").unlink(missing_ok=True)
        if leaves_broken_link:
            path.symlink_to("unplugged")

    @rule(stem=st.sampled_from(STEMS))
    def restore_input(self, stem):
        (path := self.dataset / f"images/{stem}.png").unlink(missing_ok=True)
        save_image(path, self.get_pixels(stem))

    @invariant()
    def check_user_files(self):
        assert {name: (self.output_directory / name).read_bytes() for name in self.user_files} == self.user_files

    @invariant()
    def check_manifest_rows(self):
        rows = read_manifests(self.output_directory)
        assert len({row["output"] for row in rows}) == len(rows)
        for row in rows:
            self.assert_translated(row["output"], Path(row["source"]).stem, float(row["night"]))
            assert (self.output_directory / f"labels/{Path(row['output']).stem}.txt").exists()

    @invariant()
    def check_labels(self):
        for name, content in read_files(self.output_directory).items():
            if name.startswith("labels/") and name not in self.user_files:
                assert content.decode() == Path(name).name[0]
            elif name.endswith(".json"):
                coco = json.loads(content)
                names = {image["id"]: image["file_name"] for image in coco["images"]}
                assert len(names) == len(coco["images"]) == len(coco["annotations"])
                for annotation in coco["annotations"]:
                    image = self.output_directory / names[annotation["image_id"]]
                    assert image.name[0] == annotation["caption"] and image.exists()


TestOutputDirectory = pytest.mark.slow(OutputDirectoryMachine.TestCase)
TestOutputDirectory.settings = settings(max_examples=25, stateful_step_count=20)
