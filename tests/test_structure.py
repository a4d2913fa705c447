import ast
import re
import shlex

import pytest
import typer

from pargan_tf.cli.application import app
from pargan_tf.config.presets import PRESETS
from pargan_tf.config.tasks import get_preset_defaults
from tests.helpers import ROOT

# A module may import only from its own layer and those before it.
LAYERS = [
    "errors",
    "utils",
    "compat",
    "config",
    "storage",
    "ops",
    "layers",
    "media",
    "data",
    "models",
    "annotations",
    "lighting",
    "training",
    "inference",
    "jobs",
    "augmentation",
    "runtime",
    "integrations",
    "serving",
    "evaluation",
    "workflows",
    "explorer",
    "cli",
    "__init__",
    "__main__",
]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_imports_go_one_way_and_only_the_stack_module_imports_tensorflow():
    def layer(name):
        return LAYERS.index(name) if name in LAYERS else -1

    for path in (ROOT / "pargan_tf").rglob("*.py"):
        own = path.relative_to(ROOT / "pargan_tf").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    top, second, *_ = f"{getattr(node, 'module', alias.name)}.{alias.name}".split(".")
                    assert top != "pargan_tf" or layer(second) <= layer(own), (path, second)
                    assert own == "compat" or not top.startswith(("tensorflow", "keras")), path


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")
    assert [name for preset in PRESETS for name in get_preset_defaults(preset) if f"`{name}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_commands_and_links_exist(page):
    text, commands = page.read_text(encoding="utf-8").replace("\\\n", " "), typer.main.get_command(app).commands
    for name, rest in re.findall(r"\bpargan ([a-z]+)( [^`\n#|]*)", text):
        options = {flag for parameter in commands[name].params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in shlex.split(rest) if word.startswith("--")} <= options, rest
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def test_the_package_root_holds_only_its_entry_points_and_three_modules():
    assert {path.stem for path in (ROOT / "pargan_tf").glob("*.py")} == {
        "__init__",
        "__main__",
        "compat",
        "errors",
        "runtime",
    }
    assert {path.parent.name for path in (ROOT / "pargan_tf").glob("*/__init__.py")} <= set(LAYERS)
