from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr
from sklearn.decomposition import PCA

import probes
from features import UserError
from probes.shared.display.tables import as_markdown
from tests.browsing import browse, console_errors
from tests.planting import computed, mentions, metric, noise, planned, plant
from tests.tiny_models import tiny_gpt2, tiny_roberta

MARKUP = "</script><script>document.title='x'</script> <img/src=x> $x^$ [bold]&amp; {{7*7}}"
NOUNS = ["cats", "dogs", "men", "books", "keys", "houses", "cars"]
VERBS = ["have", "like", "see", "want", "need", "find", "move", "keep", "take", "hold"]
FEW = {"points": 10, "components": 2}


def treebank(path, sentences):
    """Each sentence is its words and their heads."""
    blocks = [
        "".join(
            f"{i}\t{word}\t{word}\tX\t_\t_\t{head}\t{'dep' if head else 'root'}\t_\t_\n"
            for i, (word, head) in enumerate(zip(words, heads, strict=True), 1)
        )
        for words, heads in sentences
    ]
    path.write_text("\n".join(blocks) + "\n")
    return path


def clauses(count):
    return [([NOUNS[i % 7], VERBS[i % 10], str(i)], [2, 0, 2]) for i in range(count)]


def plain_text(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def saved(run, name):
    return pl.read_csv(run.result.files[name]().encode())


def needs_of(workspace, **options):
    return planned(workspace, "pca", **options)


def test_a_planted_lemma_is_named_at_its_layer_and_noise_names_nothing(workspace, bert, tmp_path):
    def vectors_for(name, rows, layer):
        has = ((rows["sentence_id"] - 1) % 10 == 0).to_numpy()
        return noise(layer, rows) - (layer == 2) * 3 * has[:, None]

    corpus = treebank(tmp_path / "verbs.conllu", clauses(400))
    options = {"model": bert, "corpus": corpus, "site": "ff", "layer": "1,2", **FEW}
    plant(workspace, "pca", vectors_for, **options)
    run = computed(workspace, "pca", **options)

    enriched = saved(run, "enriched.csv")
    assert enriched["layer", "pc", "end", "value"].unique().rows() == [(2, 1, "high", "have")]
    assert enriched.filter(kind="root lemma")["inside"].item() == 1
    assert enriched["kind", "redundant"].rows() == [("root lemma", False), ("word", True)]
    share, planted = metric(run, "explained_variance", site="ff", layer=2, pc=1), 0.1 * 0.9 * 3**2
    assert 0.25 < share["low"] < (planted + 1 / 32) / (planted + 1) < share["high"]
    assert metric(run, "explained_variance", site="ff", layer=1, pc=1)["high"] < 0.07
    assert abs(metric(run, "surface_r2", site="ff", layer=1, pc=1)["value"]) < 0.03
    assert metric(run, "spearman_length", site="ff", layer=2, pc=1)["value"] is None
    listed = saved(run, "sentences.csv").filter(layer=2, pc=1)
    assert Counter((end, "[have]" in text) for end, text in listed["end", "text"].rows()) == {
        ("low", False): 10,
        ("middle", False): 4,
        ("high", True): 10,
    }


def test_a_planted_length_is_put_down_to_the_surface(workspace, bert):
    def vectors_for(name, rows, layer):
        lengths = rows.join(workspace.corpus().sentences, "sentence_id", maintain_order="left")
        return noise(0, rows) + 10 * np.log(lengths[["length"]].to_numpy())

    options = {"model": bert, "limit": 200, "site": "pooler", **FEW}
    plant(workspace, "pca", vectors_for, **options)
    run = computed(workspace, "pca", **options)

    assert abs(metric(run, "spearman_length", site="pooler", pc=1)["value"]) > 0.99
    assert metric(run, "surface_r2", site="pooler", pc=1)["value"] > 0.99
    assert metric(run, "surface_r2", site="pooler", pc=2)["value"] < 0.1


@pytest.mark.slow
def test_the_default_run_equals_a_plain_computation_and_can_be_queried(
    workspace, probe, bert, undrawn
):
    run = probes.run("pca", model=bert, limit=80, in_sample=True, **FEW)

    settings = run.metrics["site", "layer"].unique(maintain_order=True).rows()
    assert settings == [("pooler", None), ("ff", 1), ("ff", 2), ("ff", 3)]
    assert "unit" not in run.metrics
    assert mentions(run.notices, "has 3", "1, 2, 3")
    rows = workspace.sql("""
        select sentence_id, vector, list(form) as forms
        from activations join sentences using (corpus, sentence_id)
        join words using (corpus, sentence_id)
        where site = 'ff' and layer = 2
            and sentence_id in (select sentence_id from component_scores)
        group by all order by 1""")
    assert rows.height == 80
    plain, counts = PCA(), Counter(rows["forms"].explode())
    scores = plain.fit_transform(np.array(rows["vector"].to_list()))[:, 1]
    scores *= np.sign((scores**3).sum())
    hapaxes = [sum(counts[form] == 1 for form in forms) for forms in rows["forms"]]
    for name, expected in {
        "explained_variance": plain.explained_variance_ratio_[1],
        "spearman_length": spearmanr(scores, rows["forms"].list.len()).statistic,
        "spearman_hapax": spearmanr(scores, hapaxes).statistic,
    }.items():
        assert metric(run, name, site="ff", layer=2, pc=2)["value"] == pytest.approx(expected)

    share = "select sum(score ** 2) / sum(squared_norm) from component_scores"
    share = workspace.sql(f"{share} where layer = 2 and pc = 2").item()
    assert share == pytest.approx(plain.explained_variance_ratio_[1])
    query = ["sql", "--file", "component_extremes", "--format", "json"]
    ends = probe(*query, "--set", "layer=2", "--set", "pc=2", "--set", "count=2").json()
    expected = rows["sentence_id"].gather(scores.argsort()[[0, 1, -2, -1]])
    assert [row["sentence_id"] for row in ends] == expected.to_list()
    assert [row["side"] for row in ends] == ["low", "low", "high", "high"]
    assert all(row["form"] in row["text"] for row in ends)
    assert len(probe(*query).json()) == 4 * 2 * 5


def test_repeats_are_folded_and_are_no_evidence(workspace, probe, bert, tmp_path, undrawn):
    def vectors_for(name, rows, layer):
        return noise(0, rows) + 3 * (rows[["sentence_id"]].to_numpy() <= 30)

    corpus = plain_text(tmp_path / "talk.txt", *["Yes ."] * 30, *(f"a {i} b" for i in range(40)))
    options = {"model": bert, "corpus": corpus, **FEW}
    plant(workspace, "pca", vectors_for, **options)
    run = probes.run("pca", **options)
    folder = run.artifacts[0].parent

    listed = pl.read_csv(folder / "sentences.csv").filter(pc=1)["text"]
    assert listed.filter(listed.str.contains("Yes")).to_list() == ["Yes . ×30"]
    assert pl.read_csv(folder / "enriched.csv").is_empty()
    assert mentions(run.notices, "root", "talk", "no dependency trees")
    last = probe("sql", "--file", "component_extremes", "--format", "json").json()[-1]
    assert (last["text"], last["repeats"]) == ("Yes .", 30)


@pytest.mark.slow
def test_other_sites_and_units_work_and_a_constant_matrix_is_skipped(workspace, bert):
    units = "cls,word,subword,span,mask"
    run = computed(
        workspace, "pca", model=bert, limit=15, site="hidden,pooler", unit=units, layer=0, **FEW
    )

    assert mentions(run.notices, "hidden/cls 0", "skipped", "differ")
    assert set(run.metrics["unit"]) == {"word", "subword", "span", "mask", None}
    words = workspace.corpus().select_sentences(15)["length"].sum()
    assert metric(run, "components_for_50", site="hidden", unit="word", layer=0)["n"] == words
    listed = saved(run, "sentences.csv")
    assert listed.filter(unit="span")["text"].str.contains(r"\[\w+ [^\]]+\]").any()


def test_few_sentences_a_constant_neuron_and_faulty_trees_are_named(workspace, bert, tmp_path):
    faulty = [(["no", "root"], [2, 1]), (["two", "roots"], [0, 0])]
    corpus = treebank(tmp_path / "few.conllu", clauses(3) + faulty)
    options = {"model": bert, "corpus": corpus, "layer": 1, "in_sample": True}
    plant(workspace, "pca", lambda _, rows, __: noise(0, rows) * (np.arange(32) > 0), **options)
    run = computed(workspace, "pca", **options)

    for facts in (
        ("ff/root 1", "3 vectors", "2 components"),
        ("pooler", "5 vectors", "4 components"),
        ("pooler", "1 constant dimension"),
        ("2 rows", "ff/root", "no single root"),
    ):
        assert mentions(run.notices, *facts)
    assert run.metrics.filter(site="ff", metric="explained_variance")[
        "value"
    ].sum() == pytest.approx(1)


def test_texts_are_quoted_as_written_and_their_line_breaks_break_no_table(
    workspace, bert, tmp_path
):
    texts = [f"Q:  can't {n},\n\tthe old\nbook (here)\r\nA: no" for n in range(12)]
    table = pl.DataFrame({"text": texts, "target": "old\nbook", "label": ["a", "b"] * 6})
    table.write_ndjson(corpus := tmp_path / "talk.jsonl")
    options = {"target_column": "target", "unit": "span", "layer": 1, **FEW}
    run = computed(workspace, "pca", model=bert, corpus=corpus, **options)

    marked = {text.replace("old\nbook", "[old\nbook]") for text in texts}
    assert set(saved(run, "sentences.csv")["text"]) == marked
    ends = run.tables["ends_hidden_span_1"]
    rows = [line for line in as_markdown(ends).splitlines() if "book" in line]
    assert len(rows) == ends.cells.height and all(row.startswith("|") for row in rows)
    assert all(row.endswith("|") and "the \\[old book\\] (here)" in row for row in rows)


def test_one_sentence_is_refused(workspace, bert, tmp_path):
    with pytest.raises(UserError, match="at least two vectors that differ"):
        computed(
            workspace, "pca", model=bert, corpus=plain_text(tmp_path / "one.txt", "Just one line .")
        )


def test_a_model_without_a_trained_pooler_is_told_so(workspace, tmp_path):
    roberta, text = tiny_roberta(tmp_path / "roberta"), plain_text(tmp_path / "a.txt", "Hi there")
    needs, notices = needs_of(workspace, model=roberta)
    assert list(needs) == ["ff/root"]
    assert "no trained pooler" in notices
    with pytest.raises(UserError, match="no trained pooler"):
        needs_of(workspace, model=roberta, site="pooler")

    needs, notices = needs_of(workspace, model=tiny_gpt2(tmp_path / "gpt2"), corpus=text)
    assert list(needs) == ["hidden/last"]
    assert "none of the paper's settings" in notices


def test_train_and_dev_are_used_unless_split_says_otherwise(workspace, bert, tmp_path):
    (folder := tmp_path / "bank").mkdir()
    for split, start, stop in (("train", 0, 8), ("dev", 8, 12), ("test", 12, 13)):
        treebank(folder / f"xx-ud-{split}.conllu", clauses(13)[start:stop])

    for split, count in (((), 12), ("test", 1), ("dev,test", 5)):
        needs, notices = needs_of(workspace, model=bert, corpus=folder, split=split)
        assert [need.rows.height for need in needs.values()] == [count, count]
        assert ("all but the test split" in notices) == (not split)


@pytest.mark.parametrize(
    ("splits", "used"), [("train", 40), ("dev", 40), ("train dev", 80), ("dev test", 40)]
)
def test_only_a_publishers_test_split_is_left_out(workspace, bert, tmp_path, splits, used):
    (folder := tmp_path / "bank").mkdir()
    for number, split in enumerate(splits.split()):
        treebank(folder / f"xx-ud-{split}.conllu", clauses(80)[40 * number :][:40])

    needs, _ = needs_of(workspace, model=bert, corpus=folder)
    assert needs["ff/root"].rows.height == used


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "valid"}, "--split takes dev, test, train .* got 'valid'"),
        ({"site": "attention"}, "probe run attention"),
        ({"site": "fff"}, "no site 'fff'"),
        ({"site": "pooler", "unit": "mean"}, "takes the unit cls, not mean"),
        ({"site": "ff,pooler", "unit": "verb"}, "not verb"),
        ({"site": "hidden", "as_published": True}, "only the site ff with the unit root"),
    ],
)
def test_impossible_options_are_refused_before_anything_is_built(workspace, bert, options, message):
    with pytest.raises(UserError, match=message):
        needs_of(workspace, model=bert, **options)


def test_as_published_says_its_cost_and_keeps_its_vectors_apart(workspace, bert):
    options = {"model": bert, "limit": 6, "layer": 2, **FEW}
    notices = needs_of(workspace, as_published=True, **options)[1]
    assert "padded to" in notices and "tokens for" in notices
    runs = [computed(workspace, "pca", as_published=padded, **options) for padded in (False, True)]

    sets = workspace.sql("select site, variant from feature_sets order by all").rows()
    assert sets == [("ff", "as-published"), ("ff", "standard"), ("pooler", "standard")]
    for site, same in (("pooler", True), ("ff", False)):
        assert runs[0].metrics.filter(site=site).equals(runs[1].metrics.filter(site=site)) == same


@pytest.fixture
def marked_up(probe, workspace, bert, tmp_path):
    """A run on twelve sentences, one of them markup: its output, and its artifacts' folder."""
    words = MARKUP.split()
    odd = [(words, [0] + [1] * (len(words) - 1)), (["$x^$", "[bold]<b>"], [0, 1])]
    corpus = treebank(tmp_path / "odd.conllu", clauses(10) + odd)

    def vectors_for(name, rows, layer):  # the odd sentences lie at the two ends of PC 1
        far = rows["sentence_id"].replace_strict({11: 3, 12: -3}, default=0).to_numpy()
        return noise(0, rows) + far[:, None]

    plant(workspace, "pca", vectors_for, model=bert, corpus=corpus, site="ff", layer=1)
    outcome = probe(
        "run", "pca", "--model", bert, "--corpus", corpus, "--site", "ff", "--layer", 1, "--verbose"
    )
    assert outcome.status == 0, outcome.err
    return outcome.out, next(workspace.path.glob("store/runs/*/artifacts"))


@pytest.mark.slow
def test_the_terminal_shows_text_as_typed_and_every_figure_is_saved(marked_up):
    out, folder = marked_up

    assert "[$x^$] [bold]<b>" in out
    names = {"scree", "neurons_ff_root_1", "pca_ff_root_1", "tsne_ff_root_1"}
    assert {path.stem for path in folder.glob("*.png")} == names
    assert pl.read_csv(folder / "scree.csv")["cumulative"].is_between(0, 1).all()


@pytest.mark.browser
def test_the_page_shows_text_as_typed_and_the_sentence_under_the_pointer(marked_up):
    from selenium.webdriver import ActionChains
    from selenium.webdriver.support.select import Select

    with browse(marked_up[1] / "pca.html") as page:

        def find(selector):
            return page.find_elements("css selector", selector)

        assert MARKUP in [each.text for each in find("#ff_root_1_pc1 .sentence")]
        assert len(find(".component")) == 5 and len(find(".ticks text")) >= 6
        assert [image.get_property("naturalWidth") > 0 for image in find("img")] == [True, True]

        (tip,), dot = find(".tip"), find("circle")[10]
        Select(find("select[name=x]")[0]).select_by_visible_text("t-SNE 1")
        across = np.array([float(each.get_attribute("cx")) for each in find("circle")])
        mapped = pl.read_csv(marked_up[1] / "tsne_ff_root_1.csv")["t-SNE 1"].to_numpy()
        assert np.corrcoef(across, mapped)[0, 1] > 0.9999
        find("input")[0].send_keys("<IMG")
        assert len(find("circle.faded")) == 11
        assert not tip.is_displayed()
        page.execute_script("arguments[0].scrollIntoView({block: 'center'})", dot)
        ActionChains(page).move_to_element(dot).perform()
        assert tip.text == MARKUP
        assert find(".tip mark")[0].text == MARKUP.split()[0]

        assert page.title.endswith("groups together")
        assert page.execute_script("return performance.getEntriesByType('resource')") == []
        assert console_errors(page) == []
