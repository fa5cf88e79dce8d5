import numpy as np
import pytest

from features import UserError
from probes.similarity import probe as similarity
from tests.planting import computed, metric, noise, plant
from tests.tiny_models import tiny_gpt2


def test_a_copied_layer_is_alike_and_noise_is_not(workspace, bert):
    def vectors_for(name, rows, layer):
        return -2 * noise(1, rows)[:, ::-1] if layer == 3 else noise(layer, rows)

    plant(workspace, "similarity", vectors_for, model=bert, limit=150)
    run = computed(workspace, "similarity", model=bert, limit=150)

    for layer, other in np.ndindex(4, 4):
        alike = layer == other or {layer, other} == {1, 3}
        value = metric(run, "debiased_cka", layer=layer, other_layer=other)["value"]
        assert value == pytest.approx(float(alike), abs=0.03)


@pytest.mark.slow
def test_two_models_are_compared_on_the_words_that_both_read(
    workspace, bert, tmp_path, monkeypatch
):
    monkeypatch.setattr(similarity, "BLOCK_ROWS", 16)
    lines = [f"the cat {n} is \u00ad here" for n in range(12)]  # BERT drops the soft hyphen
    (corpus := tmp_path / "lines.txt").write_text("\n".join(lines))
    gpt2 = str(tiny_gpt2(tmp_path / "gpt2", layers=2, dim=16))
    run = computed(
        workspace, "similarity", model=gpt2, against=bert, corpus=corpus, other_layer="1-3"
    )

    ours, theirs = (workspace.vectors(model=m, corpus=corpus, unit="word") for m in (gpt2, bert))
    x, y = ours.matrix(1)[ours.rows["word_id"].to_numpy() != 5], theirs.matrix(3)
    k, m = ((each - each.mean(0)) @ (each - each.mean(0)).T for each in (x, y))
    row = metric(run, "cka", layer=1, other_layer=3)
    assert row["value"] == pytest.approx(
        np.vdot(k, m) / np.linalg.norm(k) / np.linalg.norm(m), 1e-4
    )
    assert row["n"] == 60 and run.metrics.filter(metric="cka").height == 9
    draw, same = run.result.figures["cka_by_layer"]
    assert same["layer"].to_list() == [1, 2] and draw().axes[0].get_ylabel() == "Debiased CKA"
    assert any("12 rows that only one" in notice for notice in run.notices)


def test_a_constant_layer_is_skipped_and_few_rows_are_named(workspace, bert):
    run = computed(workspace, "similarity", model=bert, unit="cls", limit=8)

    assert set(run.metrics["layer"]) == set(run.metrics["other_layer"]) == {1, 2, 3}
    assert any("Layer 0" in notice and "skipped" in notice for notice in run.notices)
    with pytest.raises(UserError, match="at least 4 different sentences; there are 3"):
        computed(workspace, "similarity", model=bert, unit="end", limit=3)
