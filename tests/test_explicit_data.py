import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf import ParganError
from pargan_tf.config.parameters import Parameter
from pargan_tf.config.tasks import resolve_task
from pargan_tf.data.beams import render_beam
from pargan_tf.data.dataset import open_dataset
from pargan_tf.data.images import read_rgb
from pargan_tf.data.numbers import Cell, parse_columns
from pargan_tf.media.color import to_linear
from tests.helpers import save_image


@pytest.fixture
def read_table(tmp_path):
    for name in ("source/s.png", "source/t.png", "target/a.png", "target/sub/é.png"):
        save_image(tmp_path / name)

    def open_with_table(text, *overrides):
        (tmp_path / "parameters.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_dataset(resolve_task("explicit", overrides, data=tmp_path))

    return open_with_table


@pytest.mark.parametrize(
    "text",
    [
        "file,angle\na.png,1.5\nsub/é.png,-2",
        "\ufeffFile , ANGLE \r\n\r\ntarget/a.png, 1.5\r\n,\r\ntarget\\sub\\é.png,-2e0\r\n",
        "file;angle;\nC:\\shoot\\target\\A.PNG;1,5;\nsub/e\u0301.png;−2;\n",
        'Shoot of 3 May\nangle,file\n"1,5",./a.png\n-2,é.png',
        "file\tangle\na.png\t1.5\né.png\t-2",
        ",file,angle\n0,a.png,1.5\n1,é.png,-2",
        ",Unnamed: 0,file,angle\n0,0,a.png,1.5\n1,1,é.png,-2",
        '"";"file";"angle"\n"1";"a.png";1,5\n"2";"é.png";-2',
        '"file","angle"\n"1","a.png",1.5\n"2","é.png",-2',
        "file,notes,angle,date,raw,empty\na.png,too dark,1.5,2024-05-01,001.dng,\né.png,,-2,2024-05-02,002.dng,",
    ],
)
def test_tables_as_people_save_them(read_table, text):
    dataset = read_table(text)
    assert {file.name: values for file, values in dataset.labels.items()} == {
        "a.png": {"angle": 1.5},
        "é.png": {"angle": -2},
    }
    assert list(dataset.parameters) == [Parameter("angle", -2.175, 1.675, -0.25)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,angle\na.png,1", "'file' column"),
        ("file,angle\na.png,1\né.png,", "line 3 has no value for 'angle'"),
        ("file,angle\na.png,1\né.png,high", "line 3: 'high' in column 'angle'"),
        ("file,angle\na.png,1\né.png,nan", "line 3: 'nan'"),
        ("file,angle\na.png,1\né.png,1", "'angle' .* is always 1"),
        ("file,angle\na.png,1\né.png,2\na.png,3", "line 4 lists a.png again"),
        ("file,angle,Angle\na.png,1,2", "'angle' twice"),
        ("file,angle\na.png,1", "no row for .*é.png"),
        ("file,angle\na.png,1\nb.png,2", "line 3: 'b.png' is not among"),
        ("file,angle\na.png,1,5\né.png,2", "line 2 .* decimal comma"),
        ('file,lux\na.png,"1,200"\né.png,800', "could be thousands"),
        ("file;lux\na.png;1.200\né.png;800,5", "mixes decimal"),
        ("file;angle;lux\na.png;12,5;1.25\né.png;3;8", "line 2: '1.25' mixes decimal .* '12,5'"),
        ("file;angle;lux\na.png;12,5;1.200\né.png;3;1500", "could be thousands"),
        ("file,angle,lux\na.png,1,800 lx\né.png,2,250 lx", "'800 lx' in column 'lux'"),
        ("file,angle,lux\na.png,1,NA\né.png,2,NA", "'NA' in column 'lux'"),
        ("file,angle\né.png,1".encode("cp1252"), "not UTF-8"),
    ],
)
def test_bad_tables_name_the_row_or_column(read_table, text, message):
    with pytest.raises(ParganError, match=message):
        read_table(text)


@pytest.mark.parametrize(
    "rows",
    [
        "file;angle;lux\na.png;12,5;1.200\né.png;3;800",
        'file,angle,lux\na.png,"12,5",1.200\né.png,3,800',
        "file\tangle\tlux\na.png\t12.5\t1,200\né.png\t3\t800",
        "file;angle;lux\na.png;12,500;1.200,0\né.png;3,000;800,0",
        "file;angle;lux\na.png;12,5;1\u202f200\né.png;3;800",
        "file;angle;lux\na.png;12.500;1'200.0\né.png;3;800",
    ],
)
def test_one_decimal_mark_applies_to_the_whole_file(read_table, rows):
    assert list(read_table(rows).labels.values()) == [{"angle": 12.5, "lux": 1200}, {"angle": 3, "lux": 800}]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=6), st.sampled_from([",.", ".,", " ,", "'."]))
def test_formatted_numbers_round_trip(hundredths, marks):
    cells = [Cell("line", f"{value / 100:,.2f}".translate(str.maketrans(",.", marks))) for value in hundredths]
    assert parse_columns({"a": cells}, ".") == {"a": [value / 100 for value in hundredths]}


def test_declared_ranges(read_table):
    table = "file,angle\na.png,10\né.png,20"
    assert read_table(table, "ranges.Angle=[0, 90]").parameters[0] == Parameter("angle", 0, 90, 15)
    with pytest.raises(ParganError, match=r"line 3: angle=20 is outside"):
        read_table(table, "ranges.angle=[0, 15]")
    with pytest.raises(ParganError, match="Did you mean 'angle'"):
        read_table(table, "ranges.angel=[0, 90]")


def test_the_beam_is_where_p_says_and_adds_light_linearly():
    grey = np.full((50, 50, 3), 180, np.uint8)
    dark, half, full = (to_linear(render_beam(grey, 0.21, 0.71, power))[..., 0] for power in (0, 0.5, 1))
    assert full[35, 10] == full.max() and full[0, 49] == dark[0, 49] > 0
    np.testing.assert_allclose(half, (dark + full) / 2, atol=0.01)


def test_beams_writes_disjoint_sets_and_true_renders(tmp_path, pargan):
    for index in range(20):
        save_image(tmp_path / "photos" / f"{index}.png", np.full((9, 7, 3), (250, 10 * index, 0), np.uint8))
    pargan("beams", tmp_path / "photos", "--out", tmp_path / "lit", "--size", 16)
    dataset = open_dataset(resolve_task("book_covers", data=tmp_path / "lit"))
    source, target = dataset.domains.values()
    assert dataset.parameters.names == ["x", "y", "intensity"]
    originals = {tuple(read_rgb(file)[0, 0]) for file in source.train + source.test}
    assert len(originals) == len(target.train + target.test) == 10
    for file, values in dataset.labels.items():
        assert all(
            (render_beam(np.full((16, 16, 3), colour), **values) != read_rgb(file)).any() for colour in originals
        )
    assert len(dataset.truth) == 13 * len(source.test) and {item.source for item in dataset.truth} == set(source.test)
    for item in dataset.truth:
        np.testing.assert_array_equal(read_rgb(item.file), render_beam(read_rgb(item.source), **item.values))
