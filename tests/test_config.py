import sys
import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf import ParganError
from pargan_tf.config.parameters import Parameter, Parameters, parse_ranges
from pargan_tf.config.tasks import format_config, resolve_task
from tests.helpers import BEAM, ROOT, run_command

finite = st.floats(-1e6, 1e6)


def test_paper_preset_has_the_papers_settings():
    config = resolve_task("summer2winter")
    assert (config.size, config.batch_size, config.epochs, config.loss.cycle) == (512, 1, 200, 10)
    assert (config.optimizer.learning_rate, config.optimizer.beta1) == (1e-4, 0.5)
    assert (config.generator.blocks, config.generator.filters, config.discriminator.score) == (9, 64, "mean")


def test_own_tasks_use_quality_and_are_named_after_their_directories():
    config = resolve_task("shine2cloudy_sunrise")
    assert (config.preset, config.source, config.targets) == ("quality", "shine", ("cloudy", "sunrise"))


def test_precedence_is_preset_file_flags_set(tmp_path):
    task = tmp_path / "task.yaml"
    task.write_text("preset: paper\ntargets: [b]\nsize: 100\nseed: 1\nbatch_size: 3\nminutes: 4\ndata: photos")
    config = resolve_task(str(task), ["seed=3"], size=200, seed=2, steps=7)
    assert (config.generator.blocks, config.batch_size, config.size, config.seed) == (9, 3, 200, 3)
    assert (config.steps, config.minutes, config.epochs) == (7, None, None)
    assert config.data == str(tmp_path / "photos")


def test_task_file_from_windows_with_exponent(tmp_path):
    task = tmp_path / "task.YML"
    task.write_bytes(b"\xef\xbb\xbftargets: [night]\r\noptimizer:\r\n  learning_rate: 1e-4\r\nsteps: 1e3\r\n")
    config = resolve_task(str(task))
    assert (config.optimizer.learning_rate, config.steps) == (1e-4, 1000)


@pytest.mark.parametrize("name", ["0700", "089", "2024", "1.10", "1e3", "0x1F", "1_000", "1:30", "off", "no", "True"])
def test_directory_names_keep_their_spelling(tmp_path, name):
    task = tmp_path / "task.yaml"
    for text in (f"targets: [{name}]", f"targets: {name}", f"targets:\n- {name}"):
        task.write_text(f"{text}\nname: {name}\ndata: {name}")
        config = resolve_task(str(task))
        assert (config.targets, config.name, config.data) == ((name,), name, str(tmp_path / name))
    task.write_text(format_config(config))
    assert resolve_task(str(task)) == config
    task.write_text(f"source: {name}\ntargets: b")
    assert resolve_task(str(task)).source == resolve_task("a2b", [f"source={name}"]).source == name
    for text in (f"targets=[{name}, c]", f"targets={name},c"):
        assert resolve_task("a2b", [text]).targets == (name, "c")


def test_dotted_keys_empty_sections_and_word_booleans_in_files(tmp_path):
    task = tmp_path / "task.yaml"
    task.write_text("generator.filters: 32\ngenerator:\n  blocks: 3\nloss:\nxla: off\nseed: 010\nranges.f.stop: [1, 8]")
    config = resolve_task(str(task))
    assert (config.generator.filters, config.generator.blocks, config.generator.kind) == (32, 3, "gain")
    assert (config.loss, config.xla, config.seed) == (resolve_task("explicit").loss, False, 10)
    assert config.ranges == {"f.stop": (1, 8)}
    task.write_text("generator.filters: 32\ngenerator: {filters: 8}")
    with pytest.raises(ParganError, match=r"'generator\.filters' is set a second time"):
        resolve_task(str(task))


def test_a_path_in_set_is_not_parsed_as_yaml(tmp_path):
    assert resolve_task("a2b", [f"data={tmp_path}/shoot #2: [raw]"]).data == f"{tmp_path}/shoot #2: [raw]"


def test_a_resolved_config_is_a_task_file(tmp_path):
    config = resolve_task("book_covers", steps=3)
    (tmp_path / "again.yaml").write_text(format_config(config))
    assert resolve_task(str(tmp_path / "again.yaml")) == config


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("generator.filter=3", "Did you mean 'generator.filters'"),
        ("learning_rate=1", "Did you mean 'optimizer.learning_rate'"),
        ("size=big", "size='big'"),
        ("size", "key=value"),
        ("minutes=1:30", "minutes='1:30'"),
        ("minutes=1,5", "minutes='1,5'"),
        ("steps=10.000", "could be thousands"),
        ("loss.pixel=true", "loss.pixel takes a number"),
        ("minutes=.nan", "finite"),
        ("preset=fsat", "Did you mean 'fast'"),
        ("targets=[day]", "must all differ"),
        ("domains.dusk={nite: 0.5}", "'nite', which is not among the targets"),
        ("domains.dusk={night: 2}", "less than or equal to 1"),
        ("domains.dusk={night: 0}", "a value above 0"),
        ("domains.Day={night: 1}", "must all differ"),
        ("graded_images=5", "0 or at least 32"),
        ("generator.skips=true", "--preset paper"),
        ("loss={cycle: 1, cycle: 2}", "second time"),
        ("size=!!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_bad_settings_name_their_cause(setting, message):
    with pytest.raises(ParganError, match=message):
        resolve_task("day2night", [setting])


@given(st.dictionaries(st.from_regex(r"[a-z][a-z_ ]{0,6}[a-z]", fullmatch=True), st.tuples(finite, finite)))
def test_p_survives_writing_and_parsing(ranges):
    assert parse_ranges(" , ".join(f"{name} = {a!r}:{b!r}" for name, (a, b) in ranges.items())) == ranges


@given(st.text("ab=:,.01-ne ", max_size=12))
def test_any_p_text_parses_or_is_refused(text):
    try:
        ranges = parse_ranges(text)
    except ParganError as error:
        assert "--p" in str(error)
    else:
        assert all(name and np.isfinite(ends).all() for name, ends in ranges.items())


@pytest.mark.parametrize("text", ["night=0,5", "night", "night=nan", "night=0:1:2", "night=1,Night=0"])
def test_ambiguous_p_is_refused(text):
    with pytest.raises(ParganError):
        parse_ranges(text)


@given(finite, st.floats(1e-2, 1e6), st.floats(0, 1))
def test_explicit_ranges_scale_linearly_onto_plus_minus_one(low, span, fraction):
    parameter = Parameter("a", low, low + span, low)
    assert Parameters((parameter,), soft=False).to_vector({"a": parameter.interpolate(fraction)}) == pytest.approx(
        [2 * fraction - 1], abs=1e-5
    )


def test_values_are_completed_and_checked():
    assert BEAM.complete({"LUX": 900}) == {"x": 1, "lux": 900}
    for values, message in [({"lx": 1}, "Did you mean 'lux'"), ({"x": 7}, "-2 to 6"), ({"x": float("nan")}, "outside")]:
        with pytest.raises(ParganError, match=message):
            BEAM.complete(values)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--help"], 0, "translate"),
        (["train", "--tsk", "x"], 2, "--task"),
        (["train", "--task", "day2night", "--set", "sise=3"], 1, "Did you mean 'size'"),
        (["train", "--task", "day2night", "--data", "absent"], 1, "does not exist"),
        (["train", "--task", "summer2winter_night"], 1, "synthia-dataset.net"),
        (["train", "--task", "demo", "--dry-run"], 0, "night: 200 train, 40 test"),
        (["translate", "absent", "x.png", "--p", "a=1", "--out", "o"], 1, "does not exist"),
        (["evaluate", "--metric", "fid"], 1, "no trained run"),
        (["evaluate", "--metric", "lpips", "--features", "tfgan"], 1, "Other metrics have their own"),
    ],
)
def test_usage_errors_are_reported_without_tensorflow(tmp_path, arguments, code, message):
    program = "import sys; sys.modules['tensorflow'] = None; from pargan_tf.cli import main; main()"
    result = run_command([sys.executable, "-c", program, *arguments], expect=code, cwd=tmp_path)
    assert message in result.stdout + result.stderr
    assert not list(tmp_path.iterdir())


def test_requirements_agree_with_pyproject():
    listed = [line for line in (ROOT / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert listed == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
