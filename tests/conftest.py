import os
import shutil
import sys

import pytest
from hypothesis import settings

from tests.helpers import write_domains, write_random_model

# Optimising machine code for a few tiny steps takes minutes. The graph that XLA compiles is the same.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_feature_cache(tmp_path_factory):
    from huggingface_hub.constants import HF_HUB_CACHE

    os.environ["HF_HUB_CACHE"] = HF_HUB_CACHE  # Downloaded weights stay where they are.
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def pargan(monkeypatch, capsys):
    """Runs the command in this process, and returns all that it printed."""
    from pargan_tf.cli import main

    def invoke(*arguments, expect=0):
        monkeypatch.setattr(sys, "argv", ["pargan", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = "".join(capsys.readouterr())
        assert stopped.value.code == expect, printed
        return printed

    return invoke


@pytest.fixture
def data(tmp_path):
    return write_domains(tmp_path / "data")


@pytest.fixture(scope="session")
def fast_model(tmp_path_factory):
    return write_random_model(tmp_path_factory.mktemp("fast"), "day2night_rain", "size=32")


@pytest.fixture(scope="session")
def paper_model(tmp_path_factory):
    """Wide enough for the Winograd path."""
    return write_random_model(
        tmp_path_factory.mktemp("paper"), "day2night_rain", "generator.filters=32", preset="paper"
    )


@pytest.fixture(scope="session")
def explicit_model(tmp_path_factory):
    return write_random_model(tmp_path_factory.mktemp("explicit"), "explicit")


@pytest.fixture(scope="session")
def other_python():
    if "PARGAN_OTHER_PYTHON" not in os.environ:
        pytest.skip("PARGAN_OTHER_PYTHON does not name a Python with the other stack")
    return os.environ["PARGAN_OTHER_PYTHON"]


@pytest.fixture
def open_page():
    """A function that opens a URL in a new tab. The tab's `external_urls` lists the requests that were blocked."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")

    def open_url(url):
        page = context.new_page()
        page.external_urls = []

        def filter_request(route):
            if route.request.url.startswith(("http://127.0.0.1:", "file:")):
                return route.continue_()
            page.external_urls.append(route.request.url)
            return route.abort()

        page.route("**/*", filter_request)
        page.goto(url)
        return page

    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=chromium).new_context()
        context.set_default_timeout(60_000)
        yield open_url
