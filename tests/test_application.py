import json
import os

import pargan_tf
from tests.fake_translator import LinearTranslator
from tests.helpers import BEAM, make_photo, save_image


def test_version_and_short_help(pargan):
    assert pargan("--version") == f"pargan {pargan_tf.__version__}\n"
    assert pargan("-h") == pargan("--help")
    assert "--p-map" in pargan("translate", "-h")


def test_the_shell_completes_commands_and_options(pargan, monkeypatch):
    assert "--install-completion" in pargan("-h")
    monkeypatch.setenv("_PARGAN_COMPLETE", "complete_bash")
    for words, expected in [("pargan exp", ["export", "explore"]), ("pargan export --fo", ["--format"])]:
        monkeypatch.setenv("COMP_WORDS", words)
        monkeypatch.setenv("COMP_CWORD", str(words.count(" ")))
        assert pargan().split() == expected


def test_info_shows_the_parameters(pargan, explicit_model, tmp_path):
    assert "lux: 100 to 900, default 400" in pargan("info", explicit_model)
    assert json.loads(pargan("info", explicit_model, "--json"))["parameters"] == [vars(item) for item in BEAM]
    assert "not a run directory" in pargan("info", tmp_path, expect=1)


def test_translate_disables_onednn_for_paper_on_many_sizes(pargan, paper_model, fast_model, tmp_path, monkeypatch):
    monkeypatch.setattr(pargan_tf, "load", lambda path: LinearTranslator())
    for index in range(17):
        save_image(tmp_path / f"mixed/{index}.png", make_photo(8, 8 + index))
        save_image(tmp_path / f"uniform/{index}.png")
    for model, inputs, given, expected in [
        (paper_model, "mixed", None, "0"),
        (paper_model, "mixed", "1", "1"),
        (paper_model, "uniform", None, None),
        (fast_model, "mixed", None, None),
    ]:
        monkeypatch.setattr(os, "environ", {"TF_ENABLE_ONEDNN_OPTS": given} if given else {})
        pargan("translate", model, tmp_path / inputs, "--p", "night=1", "--out", tmp_path / f"{inputs}_out")
        assert os.environ.get("TF_ENABLE_ONEDNN_OPTS") == expected
