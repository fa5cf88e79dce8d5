from itertools import product

import numpy as np
import polars as pl
import pytest
import torch
import transformers as hf

import probes
from features import UserError
from probes.running.computing import configure
from probes.running.fingerprint import fingerprint
from probes.shared.directions import directions_of_run
from probes.studies.reading import read_study
from tests.planting import computed, metric
from tests.probes.generation.test_generate import STEPS, by_hand, ids_of
from tests.probes.patch.conftest import COLUMNS, PLACES
from tests.tiny_models import tiny_gpt2, tiny_llama
from tests.wired_model import USED, direction, wired_gpt2

QUICK = {"random_directions": 3, "strength": "2", "limit": 100}


def table(pairs):
    """The word that changes is the last. Every other text is of the second class."""
    rows = [
        (f"so {place} {one}", f"so {place} {other}", "is", "are")
        for (one, other), place in product(pairs, PLACES)
    ]
    rows = [(c, t, b, a) if n % 2 else (t, c, a, b) for n, (t, c, a, b) in enumerate(rows)]
    splits = ["train", "train", "train", "dev", "test"] * len(rows)
    return pl.DataFrame(rows, COLUMNS, orient="row").with_columns(
        split=pl.Series(splits[: len(rows)])
    )


NUMBER = table([(noun, f"{noun}s") for noun in ("cat", "dog", "boy", "girl")])


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    made = {"gpt2": tiny_gpt2, "llama": tiny_llama, "wired": wired_gpt2}
    return {name: str(make(folder / name)) for name, make in made.items()}


@pytest.fixture
def steer(workspace):
    def run(rows, model, **options):
        corpus = workspace.add_corpus("items", rows)
        return computed(workspace, "steer", corpus=corpus, model=model, **QUICK | options)

    return run


@pytest.mark.slow
@pytest.mark.parametrize("causal", [True, False])
@torch.no_grad()
def test_slopes_and_loss_equal_plain_hooks(steer, models, bert, tmp_path, causal):
    folder = models["gpt2"] if causal else bert
    (tmp_path / "plain.txt").write_text("the cat\n")
    run = steer(NUMBER, folder, layer=2, ordinary_text=str(tmp_path / "plain.txt"))

    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = (hf.GPT2LMHeadModel if causal else hf.BertForMaskedLM).from_pretrained(folder)
    block, at = (model.transformer.h[1], -1) if causal else (model.bert.encoder.layer[1], -2)
    is_, are = (tokenizer.encode(f" {a}", add_special_tokens=False)[0] for a in ("is", "are"))

    def output(text, add=0, at=at):
        def hook(_module, _inputs, state):
            state[0, at] += add

        ids = tokenizer(f"<|endoftext|>{text}" if causal else f"{text} [MASK]", return_tensors="pt")
        with block.register_forward_hook(hook):
            return model(**ids, output_hidden_states=True)

    def odds(text, add):
        logits = output(text, add).logits[0, at]
        return (logits[is_] - logits[are]).item()

    training = NUMBER.filter(split="train")
    texts = [*training["text"], *training["contrast"]]
    states = torch.stack([output(text).hidden_states[2][0, at] for text in texts])
    plural = torch.tensor([text.endswith("s") for text in texts])
    vector = states[~plural].mean(0) - states[plural].mean(0)
    tested = NUMBER.filter(split="test")["text"]
    slopes = np.array([odds(text, vector) - odds(text, -vector) for text in tested]) / 2
    assert metric(run, "slope", layer=2)["value"] == pytest.approx(slopes.mean(), abs=1e-4)
    assert metric(run, "wrong_way", layer=2)["value"] == pytest.approx((slopes < 0).mean())
    assert metric(run, "length", layer=2)["value"] == pytest.approx(vector.norm().item(), 1e-3)
    if causal:
        ids = tokenizer.encode("the cat")

        def loss(strength):
            logits = output("the cat", strength * vector, slice(1, None)).logits[0]
            return -logits.log_softmax(-1)[range(len(ids)), ids].sum().item() / 2

        rise = metric(run, "rise", layer=2, strength=2)["value"]
        assert rise == pytest.approx((loss(2) + loss(-2)) / 2 - loss(0), abs=1e-4)


def test_the_planted_direction_steers_and_the_ignored_one_does_not(steer, models):
    run = steer(NUMBER, models["wired"], random_directions=8)
    assert run.result.score["layer"] == 0 and "steers" in run.result.finding
    assert metric(run, "wrong_way", layer=0)["value"] == 0
    assert metric(run, "turned", layer=0, strength=2)["value"] == 1
    assert "steers" not in steer(NUMBER, models["wired"], layer=1).result.finding

    ignored = steer(table([("cat", "boy"), ("dog", "girl"), ("cats", "boys")]), models["wired"])
    assert metric(ignored, "separation", layer=0)["low"] > 0
    assert "steers" not in ignored.result.finding


def test_nothing_is_claimed_of_random_labels(steer, models):
    labels = np.random.default_rng(0).choice(["a", "b"], NUMBER.height)
    run = steer(NUMBER.with_columns(label=labels), models["wired"], layer=0)
    assert "steers" not in run.result.finding


@pytest.mark.slow
def test_a_probes_direction_is_as_long_as_the_classes_are_apart(steer, workspace, models, undrawn):
    sides = [NUMBER.select("split", text="text", label="answer")]
    sides.append(NUMBER.select("split", text="contrast", label="contrast_answer"))
    options = {"corpus": workspace.add_corpus("labelled", pl.concat(sides)), "layer": 0}
    options |= {"model": models["wired"]}
    probes.run("classify", workspace=workspace, classifier="mass-mean", **options)
    own, given = (steer(NUMBER, models["wired"], layer=0, from_=run) for run in (None, "classify"))
    for name in ("slope", "length"):
        assert metric(given, name, layer=0)["value"] == pytest.approx(
            metric(own, name, layer=0)["value"], rel=0.01
        )
    study = configure("classify", workspace.store, options)[1]
    vector = directions_of_run(study, "classify").towards("are").at(0)
    assert vector @ direction(USED).numpy() == pytest.approx(8, rel=0.3)
    with pytest.raises(UserError, match="other weights"):
        steer(NUMBER, models["gpt2"], from_="classify")
    with pytest.raises(UserError, match="another --layer"):
        steer(NUMBER, models["wired"], from_="classify", layer=1)


@pytest.mark.slow
def test_a_newer_source_run_or_other_ordinary_text_makes_a_new_run(
    workspace, models, tmp_path, undrawn
):
    options = {"model": models["wired"], "layer": 0}
    labelled = workspace.add_corpus("labelled", NUMBER.select("split", "text", label="answer"))
    plain = tmp_path / "plain.txt"
    own = {"corpus": workspace.add_corpus("items", NUMBER), "ordinary_text": str(plain)}

    def identity():
        probe, study = configure("steer", workspace.store, options | own | {"from_": "classify"})
        return fingerprint(probe, study, list(probe.needs(study).values()))

    plain.write_text("the cat\n")
    probes.run("classify", workspace=workspace, corpus=labelled, **options)
    first = identity()
    assert identity() == first
    plain.write_text("the big dog\n")
    assert (second := identity()) != first
    probes.run("classify", workspace=workspace, corpus=labelled, classifier="mass-mean", **options)
    assert identity() != second


def test_a_probe_of_spans_has_no_direction_to_steer_along(steer, workspace, bert, undrawn):
    options = {"unit": "span", "layer": 1, "model": bert}
    rows = NUMBER.select("split", "text", target=pl.col("text").str.slice(3), label="answer")
    corpus = workspace.add_corpus("spans", rows, target_column="target")
    probes.run("classify", workspace=workspace, corpus=corpus, **options)
    with pytest.raises(UserError, match="direction to steer"):
        steer(NUMBER, bert, from_="classify")


@pytest.mark.slow
def test_steered_replies_equal_plain_hooks(workspace, models, probe, undrawn):
    folder, prompts = models["llama"], ["the cat", "who is that big dog"]
    items = workspace.add_corpus("items", NUMBER)
    run = probes.run(
        "steer",
        workspace=workspace,
        corpus=items,
        model=folder,
        **QUICK | {"limit": 48, "layer": "1,-1"},
    )
    stored = pl.read_parquet(next(path for path in run.artifacts if path.suffix == ".parquet"))
    asked = workspace.add_corpus("asked", prompts)
    for layer, vector in stored["layer", "vector"].rows():
        options = {"steer": run.run_id, "strength": ["0", "30"], "positive": "are", "layer": layer}
        rows = probes.generate(workspace=workspace, corpus=asked, max_new_tokens=STEPS, **options)

        def steered(model, layer=layer, vector=vector):
            def hook(_module, _inputs, state):
                state[:, -1] -= 30 * torch.tensor(vector)

            (model.model.layers[0] if layer == 1 else model.model.norm).register_forward_hook(hook)

        for prompt in prompts:
            said = {
                r["direction"]: ids_of(r) for r in rows.columns.filter(prompt=prompt).to_dicts()
            }
            assert said["none"] == by_hand(folder, prompt)[0]
            assert said["steered"] == by_hand(folder, prompt, hook=steered)[0]
            assert len(set(map(tuple, said.values()))) == 3
    shown = probe("generate", "--corpus", "asked", "--steer", "steer", "--max-new-tokens", 2)
    assert shown.status == 0 and "random" in shown.out


@pytest.mark.slow
def test_a_study_steers_with_its_own_probe_and_its_export_does_so_elsewhere(
    probe, workspace, models, tmp_path, monkeypatch, undrawn
):
    NUMBER.write_csv(tmp_path / "items.csv")
    NUMBER.select("split", "text", label="answer").write_csv(tmp_path / "labelled.csv")
    (tmp_path / "plain.txt").write_text("the cat\n")
    (file := tmp_path / "paper.toml").write_text(f"""
        model = '{models["wired"]}'
        layer = 0
        [[runs]]
        probe = "classify"
        corpus = "labelled.csv"
        [[runs]]
        probe = "steer"
        corpus = "items.csv"
        from = "classify"
        strength = "2"
        random-directions = 2
        ordinary-text = "plain.txt"
    """)
    assert probe("study", file, "--dry-run").status == 0 and probes.runs().is_empty()
    for _ in range(2):  # a later run of classify is not the study's, and changes nothing
        assert probe("study", file).status == 0
        steered = probes.Run.load("steer")
        assert steered.record.used["from_run"] == probes.runs()["run_id"][0]
        labelled = tmp_path / "labelled.csv"
        probes.run("classify", model=models["wired"], corpus=labelled, layer=0, unit="mean")
    assert probes.runs().height == 4

    assert probe("runs", "export", steered.run_id, "--output", tmp_path / "again.toml").status == 0
    monkeypatch.setenv("PROBE_HOME", str(tmp_path / "empty"))
    outcome = probe("study", tmp_path / "again.toml", "--check")
    assert outcome.status == 0 and probes.runs().height == 2, outcome.err


def test_in_a_study_each_model_takes_its_own_run_and_a_doubt_is_refused(workspace, tmp_path):
    text = "model = ['a', 'b']\n[[runs]]\nprobe = 'classify'\n{}\n"
    text += "[[runs]]\nprobe = 'steer'\nfrom = 'classify'"
    (file := tmp_path / "paper.toml").write_text(text.format(""))
    assert read_study(workspace.store, file, None, False).sources == [None, None, 0, 1]
    file.write_text(text.format("seed = [0, 1]"))
    with pytest.raises(UserError, match="2 earlier runs"):
        read_study(workspace.store, file, None, False)
