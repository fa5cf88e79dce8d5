"""MLflow's pages, as a new user goes through them in a fresh browser."""

import signal

import pytest

import probes
from tests.browsing import browse
from tests.stores import finish, start
from tests.tiny_models import tiny_bert

pytestmark = [pytest.mark.tracked, pytest.mark.browser, pytest.mark.usefixtures("brief_training")]


@pytest.fixture
def addresses(workspace, bert, tmp_path):
    """Of a server with one pca run and, later, three of agreement."""
    probes.run("pca", model=bert, limit=40, layer=2, site="hidden", points=10, components=2)
    for options in ({}, {"layer": 2}, {"model": tiny_bert(tmp_path / "other", seed=1)}):
        probes.run("agreement", **{"model": bert, "limit": 200, **options})
    process = start(workspace.path, "ui", "--port", 0)
    try:
        words = " ".join(process.stdout.readline() for _ in range(4)).split()
        yield dict(zip(words[3::4], words[1::4], strict=True))
    finally:
        process.terminate()
        finish(process, 128 + signal.SIGTERM)


def test_from_the_address_to_the_scores_the_curves_and_a_page(addresses, workspace):
    from selenium.common import StaleElementReferenceException
    from selenium.webdriver.support.wait import WebDriverWait

    def until(condition, what=""):
        wait = WebDriverWait(driver, 120, ignored_exceptions=[StaleElementReferenceException])
        return wait.until(condition, what)

    def shown(selector, least=1):
        def found(_):
            elements = driver.find_elements("css selector", selector)
            return elements if len(elements) >= least else None

        return until(found, selector)

    def click(selector, text=""):
        def found(_):
            elements = driver.find_elements("css selector", selector)
            return next((each for each in elements if text in each.text), None)

        until(found, text).click()

    assert list(addresses) == ["agreement", "pca"]
    with browse(addresses["agreement"], 1700, 1000) as driver:
        names = [link.text for link in shown(".ag-row a[href*='/runs/']", 3)]
        assert len(set(names)) == 3
        cells = shown(".ag-row [col-id*='best_accuracy']", 3)
        stored = workspace.sql("select value from results where metric = 'best_accuracy'")["value"]
        assert sorted(float(cell.text) for cell in cells) == pytest.approx(sorted(stored), abs=1e-3)
        assert {cell.text for cell in shown(".ag-row [col-id='params.`layer`']", 3)} == {"0-3", "2"}

        click("label:has([value='CHART'])")
        first = shown("[data-testid='experiment-view-compare-runs-card']")[0]
        assert first.text.split()[0] == "accuracy"
        until(lambda _: len(first.find_elements("css selector", ".scatterlayer .js-line")) >= 2)

        click("a[href$='/experiments']", "Experiments")
        click("a[href*='/experiments/']", "pca")
        shown("a[href*='/overview']")  # the empty page, of which `probe ui` has spoken
        click("div[role='button']", "Model training")
        click(".ag-row a[href*='/runs/']", "tiny-bert on sample")
        click("[role='tab']", "Artifacts")
        first_file = shown("[aria-label$='.html'], [aria-label$='.csv']")[0]
        assert first_file.text == "0_pca.html"
        first_file.click()
        driver.switch_to.frame(shown("iframe.mlflow-html-iframe")[0])
        shown("nav a[href='#reading']")[0].click()
        until(lambda _: driver.execute_script("return scrollY") > 500)
        assert "How to read this page" in shown("#reading")[0].text
