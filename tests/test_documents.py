import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf import ParganError
from pargan_tf.utils.documents import format_yaml, parse_yaml, read_json

ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(40))
MERGE_BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}, *a{i}]}}\n" for i in range(18))
texts = st.text("01789.:e-+_xo ny#é\n", max_size=6) | st.sampled_from(["off", "No", "null", "~", "2024-01-01", "="])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts


@given(st.recursive(scalars, lambda children: st.lists(children) | st.dictionaries(texts, children), max_leaves=8))
def test_yaml_round_trips(value):
    assert parse_yaml(format_yaml(value), "test") == value


def test_yaml_has_no_octal_sexagesimal_or_word_booleans():
    assert parse_yaml("[0700, 089, 1:30, off, no, 1e-4, 12]", "test") == ["0700", "089", "1:30", "off", "no", 1e-4, 12]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 5000, "nested more than 64"),
        ("&a [*a]", "nested more than 64"),
        (ALIAS_BOMB, "aliases expand"),
        (MERGE_BOMB, "aliases expand"),
        ("a: 1\na: 2", "'a' is set a second time on line 2"),
        ("a: 1\n\tb: 2", "line 2"),
        ("a: " + "9" * 5000, "digits"),
    ],
    ids=["deep", "cycle", "aliases", "merges", "duplicate", "tab", "long integer"],
)
def test_invalid_yaml_is_one_line(text, message):
    with pytest.raises(ParganError, match=f"^task.yaml is not valid YAML: .*{message}.*$"):
        parse_yaml(text, "task.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 10**6, "nested"),
        ("[" * 65 + "]" * 65, "nested"),
        ('{"a": 1, "a": 2}', "'a' occurs twice"),
        ("{", "line 1"),
    ],
    ids=["unbounded", "deep", "duplicate", "truncated"],
)
def test_invalid_json_is_one_line(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ParganError, match=rf"^.*a\.json is not valid JSON: .*{message}.*$"):
        read_json(tmp_path / "a.json")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_encodings(tmp_path, encoding):
    (tmp_path / "a.json").write_text('{"é": [1]}', encoding=encoding)
    assert read_json(tmp_path / "a.json") == {"é": [1]}
