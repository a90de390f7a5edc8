"""Every Python block of the manual runs, in order, and every link leads somewhere."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest
from stand_in_server import StandIn

ROOT = Path(__file__).parents[2]
PAGES = {str(path.relative_to(ROOT)): path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# From this heading on, the blocks of a page need other programs. `make test-hosts` runs those.
NEEDS_HOSTS = {"docs/serving.md": "\n## vLLM\n", "docs/processors.md": "\n## llama.cpp\n"}


def blocks(page):
    text = PAGES[page].partition(NEEDS_HOSTS[page])[0] if page in NEEDS_HOSTS else PAGES[page]
    return re.findall(r"(?ms)^```python\n(.*?)^```", text)


@pytest.mark.filterwarnings("ignore::cfgdecode.BudgetWarning")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.model] if "from_pretrained" in "".join(blocks(page)) else [])
        for page in sorted(PAGES)
        if blocks(page)
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    module = ModuleType("example")  # Pydantic looks a class's annotations up in its module.
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    with StandIn(['{"name": "Paris", "is_capital": true}']) as server:
        for block in blocks(page):
            exec(compile(block.replace("http://127.0.0.1:8000/v1", server.url), page, "exec"), vars(module))


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", PAGES[page])
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r'(?m)^(?:#+ |<a id=")(.*?)(?:"></a>)?$', path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_links_to_every_page():
    assert {page for page in PAGES if f"]({page})" not in PAGES["README.md"]} == {"README.md"}
