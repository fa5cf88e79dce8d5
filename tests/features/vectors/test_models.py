"""A model's name never leads to other weights than those that its vectors are filed under."""

import shutil

import numpy as np
import pytest

from features import UserError, Workspace
from features.building.provide import provide
from features.settings import Settings
from features.study import Study
from features.vectors.models import unload
from features.whole_corpus import whole_corpus_need
from tests.stores import write_text
from tests.tiny_models import tiny_bert


def test_a_relative_name_follows_its_folder_from_another_directory(
    workspace, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    tiny_bert(tmp_path / "best", seed=1)
    text = write_text(tmp_path / "lines.txt")
    workspace.vectors(model="best", corpus=text, limit=3)
    tiny_bert(tmp_path / "best", seed=2)
    monkeypatch.chdir(workspace.path)

    extended = workspace.vectors(model="best", corpus=text, limit=6)
    fresh = Workspace(tmp_path / "fresh").vectors(model=tmp_path / "best", corpus=text, limit=6)
    np.testing.assert_allclose(extended.matrix(3), fresh.matrix(3), atol=1e-5)


def test_weights_saved_over_in_the_middle_of_a_run_are_refused(workspace, tmp_path):
    folder = tiny_bert(tmp_path / "best", seed=1)
    study = Study(workspace.store, Settings(model=folder, limit=3))
    need = whole_corpus_need(study, "hidden", "cls")
    unload()
    tiny_bert(folder, seed=2)

    with pytest.raises(UserError, match="has changed"):
        provide(workspace.store, [need], "cpu")
    assert workspace.sql("from activations").is_empty()


def test_old_weights_lose_the_plain_name_whatever_tokenizer_they_had(workspace, bert, tmp_path):
    folder = tiny_bert(tmp_path / "best", seed=1)
    workspace.vectors(model=folder, tokenizer=bert, limit=3)
    new = workspace.vectors(model=tiny_bert(folder, seed=2), limit=3)

    named = workspace.sql(f"select feature_set from feature_sets where model = '{folder}'")
    assert named["feature_set"].to_list() == [new.feature_set]


def test_a_folder_that_is_gone_cannot_extend_its_features(workspace, tmp_path):
    folder = tiny_bert(tmp_path / "best")
    workspace.vectors(model=folder, limit=3)
    shutil.rmtree(folder)

    with pytest.raises(UserError, match=str(folder)):
        workspace.vectors(model=folder, limit=6)
