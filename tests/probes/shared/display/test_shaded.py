import json
import re

import numpy as np
import polars as pl
import pytest

from probes.shared.display import shaded
from probes.shared.display.shaded import shaded_page
from tests.browsing import browse, console_errors

MARKUP = ["</script>", "<img src=x onerror=alert(1)>", " &amp;", "\n{{ 1 }}", "<!--"]


def text(number, tokens, scores, **columns):
    rows = {"token": tokens, "score": pl.Series(scores, dtype=pl.Float64), **columns}
    return pl.DataFrame(rows).with_columns(
        text=number, caption=pl.lit(f"<b>row {number}"), text_score=pl.col("score").mean()
    )


def sections_of(page):
    return json.loads(re.search(r'application/json">(.*?)</script>', page)[1])


def test_a_character_of_several_tokens_shows_their_highest_score():
    tokens = text(1, ["a", "語", "", "", "b"], [1, 2, 9, 3, float("nan")])
    (shown,) = sections_of(shaded_page("", "", "", {"": tokens}))[0]["texts"]
    assert (shown["token"], shown["score"]) == (["a", "語", "b"], [1, 9, None])


def test_a_full_page_keeps_the_highest_texts_and_counts_them_all(monkeypatch):
    monkeypatch.setattr(shaded, "MOST_TOKENS", 4)
    tokens = pl.concat(text(number, ["a", "b"], [number, number]) for number in (2, 5, 1, 4))
    (section,) = sections_of(shaded_page("", "", "", {"": tokens}))
    assert [each["text_score"] for each in section["texts"]] == [5, 4] and section["total"] == 4


@pytest.mark.browser
def test_a_thousand_conversations_can_be_read_searched_and_pointed_at(tmp_path):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.support.select import Select

    many = pl.DataFrame({"text": np.arange(1000).repeat(200)}).with_columns(
        token=pl.format(" w{}.", "text"),
        score=np.random.default_rng(0).normal(size=200_000),
        caption=pl.lit("ordinary"),
        text_score=-pl.col("text"),
    )
    odd = text(1000, MARKUP, [9, -2, 0, None, 7], note=["<i>user"] * 5, faint=[False] * 4 + [True])
    tokens = pl.concat([many, odd], how="diagonal_relaxed").fill_null(False)
    sections = {"<first>": tokens, "second": text(1, ["only"], [4])}
    (tmp_path / "page.html").write_text(shaded_page("<h2>", "", "score", sections), "utf-8")

    with browse(tmp_path / "page.html") as page:

        def find(selector):
            return page.find_elements("css selector", selector)

        def contents(selector):
            return [each.get_property("textContent") for each in find(selector)]

        assert contents("article:first-child p") == ["".join(MARKUP)]
        assert contents("article b")[:3] == ["3.5", "0", "−1"]
        assert find("img, h2, article b b") == []
        high, low, _, unscored, faint = find("article:first-child span")
        colours = [each.value_of_css_property("background-color") for each in (high, low)]
        (red, _, blue), (less_red, _, more_blue) = (
            map(int, re.findall(r"\d+", colour)[:3]) for colour in colours
        )
        assert red > blue and less_red < more_blue
        assert not unscored.get_attribute("style") and not faint.get_attribute("style")
        ActionChains(page).move_to_element(low).perform()
        assert find("#tip")[0].text == "−2 · <i>user"

        drawn = len(find("article"))
        assert drawn < 100
        find("#more")[0].click()
        assert len(find("article")) > drawn
        find("#search")[0].send_keys("W998.")
        assert contents("article b") == ["−998"] and contents("#count") == ["1 of 1,001"]
        find("#search")[0].clear()
        Select(find("#section")[0]).select_by_index(1)
        assert contents("article p") == ["only"] and "4" in find("#key")[0].text
        assert page.execute_script("return performance.getEntriesByType('resource')") == []
        assert console_errors(page) == []
