"""Sets of layerprobe 0.1 serve on where their tokens are unchanged, and never otherwise.

That release made built-by-0.1.zip, with tiny models: the unit last of bert, gpt2 and llama on two
rows of table.csv, and the words of glued.conllu for bert and gpt2.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from features import UserError, Workspace
from tests.stores import shards

TABLE = {"corpus": "table.csv", "unit": "last", "limit": 2}
TREEBANK = {"corpus": "glued.conllu", "unit": "word"}

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("loads")]


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("built-by-0.1.zip"), tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")


@pytest.fixture
def old(unpacked):
    return Workspace(".")


def models(workspace, corpus):
    """How many vectors each name in `model` has at one layer."""
    query = f"select model, count(*) from activations where layer = 1 and corpus = '{corpus}'"
    return dict(workspace.sql(f"{query} group by 1").rows())


def test_only_word_piece_models_keep_their_plain_name(old):
    assert models(old, "glued") == {"bert": 7, "gpt2 (superseded)": 7}
    assert set(old.sql("from feature_sets")["feed"]) == {"word by word"}


def test_bert_on_a_table_serves_on_without_a_pass_and_can_be_extended(old, tmp_path):
    before = shards(old.path)
    served = old.vectors(model="bert", feed="words", **TABLE)
    assert shards(old.path) == before

    whole = {**TABLE, "feed": "words", "limit": None}
    extended, fresh = (w.vectors(model="bert", **whole) for w in (old, Workspace(tmp_path / "new")))
    assert extended.feature_set == served.feature_set
    np.testing.assert_allclose(extended.matrix(1), fresh.matrix(1), atol=1e-5)
    assert models(old, "table") == {"bert": 3}


def test_any_other_model_serves_on_where_its_tokens_are_the_same(old):
    """The table has a double space, which only Llama's tokenizer keeps."""
    before = shards(old.path)
    old.vectors(model="llama", feed="words", **TABLE)

    assert shards(old.path) == before
    assert models(old, "table")["llama"] == 2


@pytest.mark.parametrize("model", ["gpt2", "bert"])
def test_other_tokens_get_a_new_set_and_no_query_sees_a_word_twice(old, tmp_path, model):
    again, fresh = (w.vectors(model=model, **TREEBANK) for w in (old, Workspace(tmp_path / "new")))

    np.testing.assert_allclose(again.matrix(1), fresh.matrix(1), atol=1e-5)
    assert models(old, "glued")[model] == models(old, "glued")[f"{model} (superseded)"] == 7


def test_feed_words_gives_bert_its_earlier_input(old):
    before = shards(old.path)
    old.vectors(model="bert", feed="words", **TREEBANK)
    assert shards(old.path) == before

    old.vectors(model="bert", **TREEBANK)
    assert models(old, "glued") == dict.fromkeys(
        ["bert", "bert (feed words)", "bert (superseded)", "gpt2 (superseded)"], 7
    )


def test_without_the_tokenizer_only_bert_is_served(unpacked):
    for folder in ("bert", "gpt2"):
        shutil.rmtree(folder)
    old = Workspace(".")

    assert old.vectors(model="bert", feed="words", **TABLE).rows.height == 2
    with pytest.raises(UserError, match="gpt2"):
        old.vectors(model="gpt2", **TABLE)
