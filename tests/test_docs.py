"""Every example in the manual and in the docstrings runs, and every link leads somewhere."""

import doctest
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import ccsgd_verify

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PACKAGE = Path(ccsgd_verify.__file__).parent
MODULES = [module.name for module in pkgutil.walk_packages([str(PACKAGE)], "ccsgd_verify.")]


def examples_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def skip_without_frameworks(code):
    for framework in set(re.findall(r"\bimport (torch|jax)\b", code)):
        pytest.importorskip(framework)


def has_doctests(module):
    source = PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")
    return source.exists() and ">>>" in source.read_text(encoding="utf-8")


@pytest.mark.parametrize("page", list(filter(examples_in, PAGES)), ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    code = "\n".join(examples_in(page))
    skip_without_frameworks(code)
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text(code, encoding="utf-8")
    runpy.run_path("page.py", run_name="__main__")


@pytest.mark.parametrize("module", list(filter(has_doctests, MODULES)))
def test_docstring_examples(module):
    loaded = pytest.importorskip(module)
    skip_without_frameworks(inspect.getsource(loaded))
    outcome = doctest.testmod(loaded)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    assert [name for name in ccsgd_verify.__all__ if f"cv.{name}" not in page] == []
    assert all(getattr(ccsgd_verify, name) for name in ccsgd_verify.__all__)
