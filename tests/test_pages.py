"""The report, in headless Chromium."""

import pytest

from tests.helpers import TINY_FLAGS, write_domains

MARKUP = "<b>night"


@pytest.mark.slow
def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path, pargan, open_page):
    data = write_domains(tmp_path / "data", ("summer", MARKUP))
    flags = ["--data", data, "--steps", 2, "--preset", "paper", "--set", f"targets=['{MARKUP}']", *TINY_FLAGS]
    pargan("train", "--task", "summer2winter", "--out", tmp_path / "run", *flags)
    pargan("report", tmp_path / "run", "--out", tmp_path / "report", "--samples", 4)
    assert [path.name for path in (tmp_path / "report").glob("[!.]*")] == ["index.html"]
    page = open_page((tmp_path / "report/index.html").as_uri())
    assert page.locator("h2").all_inner_texts()[1:] == ["Latent space", "Losses", "FID", "KID", "LPIPS", "Config"]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.locator("caption").first.inner_text() == f"summer → {MARKUP}"
    paper = page.locator(".paper").first.inner_text()
    assert "132.208" in paper and "other features" in paper
    assert not page.external_urls and str(tmp_path) not in page.content()
