"""The manual stays true: its `sh` and `python` examples run as written, and its links lead on."""

import re
import shlex
from pathlib import Path

import pytest

from tests.command_reference import reference
from tests.tiny_models import knowing, tiny_bert, tiny_gpt2, tiny_roberta

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.M | re.S)


@pytest.fixture(scope="session")
def hub(common_words, tmp_path_factory):
    """Tiny models in folders that are named like the real ones, so no example needs a change."""
    folder = tmp_path_factory.mktemp("hub")
    with knowing(common_words):
        for name in ("uncased", "cased"):
            tiny_bert(folder / f"google-bert/bert-base-{name}", layers=12, dim=24, heads=12)
    tiny_roberta(folder / "FacebookAI/roberta-base")
    tiny_gpt2(folder / "openai-community/gpt2")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.stem
)
def test_the_examples_run(page, probe, workspace, hub, undrawn, brief_training, monkeypatch):
    monkeypatch.chdir(workspace.path)
    for publisher in hub.iterdir():
        Path(publisher.name).symlink_to(publisher)
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                outcome = probe(*arguments)
                assert (program, outcome.status) == ("probe", 0), f"{line}\n{outcome.err}"
        elif file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        else:
            exec(code, names)


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference() + "\n", "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_pages_and_headings_that_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
