"""Single outputs are replaced only by the command that wrote them, and partial files do not accumulate."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf import ParganError
from pargan_tf.data.scenes import write_scenes
from pargan_tf.storage.ownership import replace_output
from pargan_tf.utils.files import PARTIAL_PREFIX, atomic_path, remove_stale_partials, write_text
from tests.helpers import ROOT, save_image


@given(st.lists(st.sampled_from(["sweep", "latent", "overwrite", "edit", "delete", "fail"]), max_size=8))
def test_only_the_last_writer_replaces_an_output(tmp_path_factory, actions):
    path = tmp_path_factory.mktemp("outputs") / "figure.png"
    owner = content = None
    for index, action in enumerate(actions):
        if action == "edit":
            owner, content = "user", f"edit {index}"
            path.write_text(content)
        elif action == "delete":
            owner = content = None
            path.unlink(missing_ok=True)
        elif action == "fail":
            with pytest.raises(KeyboardInterrupt), replace_output(path, "sweep", overwrite=True) as partial:
                partial.write_text("truncated")
                raise KeyboardInterrupt
        elif action == "overwrite" or owner in (None, action):
            owner, content = "sweep" if action == "overwrite" else action, f"output {index}"
            with replace_output(path, owner, action == "overwrite") as partial:
                partial.write_text(content)
        else:
            with pytest.raises(ParganError, match="--overwrite"), replace_output(path, action) as partial:
                partial.write_text("refused")
        assert (path.read_text() if path.exists() else None) == content
        assert not list(path.parent.rglob(f"{PARTIAL_PREFIX}*"))


def test_a_file_saved_while_the_command_runs_is_kept(tmp_path):
    with pytest.raises(ParganError, match="not written by"), replace_output(tmp_path / "a", "sweep") as partial:
        partial.write_text("output")
        (tmp_path / "a").write_text("user")
    assert (tmp_path / "a").read_text() == "user"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["sweep", "run", "input.png", "--out", "photo.jpg"], "photo.jpg"),
        (["latent", "run", "--out", "photo.png"], "photo.png"),
        (["report", "run", "--out", "."], "index.html"),
        (["evaluate", "--model", "run", "--json", "labels.json"], "labels.json"),
    ],
)
def test_commands_refuse_a_users_file_before_they_load_the_model(tmp_path, monkeypatch, pargan, arguments, name):
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "input.png")
    (tmp_path / name).write_text("user")
    assert f"{name} exists and was not written by" in pargan(*arguments, expect=1)
    assert (tmp_path / name).read_text() == "user"


def test_beams_replaces_only_its_unchanged_outputs(tmp_path, pargan):
    for index in range(6):
        save_image(tmp_path / f"{index}.png")
    output_directory = tmp_path / "lit"  # Inside the input directory, whose listing must leave it out.
    table, arguments = output_directory / "parameters.csv", ["beams", tmp_path, "--out", output_directory, "--size", 16]
    pargan(*arguments)
    first = table.read_text()
    (output_directory / "notes.txt").write_text("user")
    pargan(*arguments, "--seed", 1)
    assert table.read_text() != first
    added = save_image(output_directory / "target/train/added.png")
    assert "target has changed" in pargan(*arguments, expect=1) and added.exists()
    pargan(*arguments, "--overwrite")
    assert table.read_text() == first and not added.exists() and (output_directory / "notes.txt").exists()
    assert "contains the photos" in pargan("beams", tmp_path, "--out", tmp_path, "--overwrite", expect=1)


def test_scenes_are_reused_but_never_confused_with_other_files(tmp_path):
    write_scenes(tmp_path, ["night"], 16)
    modified = (tmp_path / "night/test/2239.png").stat().st_mtime_ns
    write_scenes(tmp_path, ["night"], 16)
    assert (tmp_path / "night/test/2239.png").stat().st_mtime_ns == modified
    save_image(tmp_path / "summer/photo.png")
    for domain, size in (("night", 32), ("summer", 16)):
        with pytest.raises(ParganError, match="other than scenes"):
            write_scenes(tmp_path, [domain], size)


def test_partials_of_dead_processes_are_removed_and_others_kept(tmp_path):
    program = "import os, pathlib, sys; from pargan_tf.utils.files import atomic_path\n"
    program += "with atomic_path(pathlib.Path(sys.argv[1])) as partial: partial.touch(); os._exit(0)"
    subprocess.run([sys.executable, "-c", program, tmp_path / "a.png"], check=True, cwd=ROOT)
    [dead] = tmp_path.iterdir()
    remote, old_remote = (tmp_path / f"{PARTIAL_PREFIX}00000000-1-{digit * 12}.png" for digit in "01")
    unrelated = tmp_path / f"{PARTIAL_PREFIX}notes.txt"
    for path in (remote, old_remote, unrelated):
        path.touch()
    os.utime(old_remote, (0, 0))
    write_text(tmp_path / "b.txt", "text")
    assert [path.exists() for path in (dead, old_remote, remote, unrelated)] == [False, False, True, True]
    with atomic_path(tmp_path / "c.txt") as partial:
        partial.write_text("in progress")
        remove_stale_partials(tmp_path)
    assert (tmp_path / "c.txt").read_text() == "in progress"
