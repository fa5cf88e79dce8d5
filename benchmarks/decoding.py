"""Minimal pairs, a long template and generation, from loading the model to the numbers."""

import importlib.util
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
import transformers as hf

from benchmarks.building import lines_of, without_features
from benchmarks.by_hand import DEVICE, batches
from benchmarks.timing import race_to_equal
from features import Workspace
from features.store.pairs import select_pairs
from probes import generate
from probes.running.computing import compute, configure
from probes.shared.result import Result

GPT2, ROBERTA = "openai-community/gpt2", "FacebookAI/roberta-base"
BATCH_TOKENS = 512 if DEVICE == "cpu" else 8192
# 100 tokens for GPT-2, before the text.
TEMPLATE = (
    "Say whether each sentence is about a person, a place or a thing. Answer with one word.\n"
    "Sentence: The old doctor walked home through the rain.\nAnswer: person\n"
    "Sentence: The harbour lies at the foot of a steep hill.\nAnswer: place\n"
    "Sentence: The kettle has lost its lid again.\nAnswer: thing\n"
    "Sentence: My sister teaches music at a small school.\nAnswer: person\n"
    "Sentence: {text}\nAnswer:"
)


def computed(home: Path, probe: str, **options: Any) -> Result:
    """A probe's result with no features built. Nothing is drawn or tracked."""
    experiment, study = configure(probe, without_features(home).store, options)
    return compute(experiment, study, experiment.needs(study))


def pairs(folder: Path, model: str, blimp: list[str], each: int, rounds: int) -> None:
    workspace = Workspace(folder)
    corpus = workspace.add_corpus("pairs", *blimp) if blimp else workspace.corpus("sample")
    chosen = select_pairs(corpus, each if blimp else 3 * each)
    texts = [text for pair in chosen["good", "bad"].rows() for text in pair]

    def ours(limit: int = each if blimp else 3 * each) -> np.ndarray:
        result = computed(folder, "pairs", corpus=corpus.name, model=model, limit=limit)
        return result.views["pair_scores"]["good_score", "bad_score"].to_numpy().ravel()

    ours(1)  # imports and downloads are no part of the race
    contestants: dict[str, Callable[[], np.ndarray]] = {"layerprobe": ours}
    if model == GPT2:
        contestants["transformers, sorted by length"] = partial(_causal_scores, texts)
    if importlib.util.find_spec("minicons"):
        _with_minicons(model, texts[:2])
        contestants["minicons, sorted by length"] = partial(_with_minicons, model, texts)
    race_to_equal(f"Score {chosen.height:,} minimal pairs with {model}", contestants, rounds)


def template(folder: Path, corpus: str, count: int, rounds: int) -> None:
    beginnings = (" ".join(line.split()[:6]) for line in lines_of(folder, corpus, 20 * count))
    texts = list(dict.fromkeys(beginnings))[:count]
    pl.DataFrame({"text": texts}).write_csv(path := folder / "texts.csv")

    def ours(limit: int | None = None) -> np.ndarray:
        options = {"corpus": path, "model": GPT2, "template": TEMPLATE, "limit": limit}
        return without_features(folder).vectors(**options).matrix(12)

    ours(1)
    prompts = [TEMPLATE.format(text=text) for text in texts]
    contestants = {"layerprobe": ours, "transformers, sorted by length": partial(_ends, prompts)}
    title = f"GPT-2 on {len(texts):,} texts of six words, under a template of 100 tokens"
    race_to_equal(title, contestants, rounds)


def _batched(texts: list[str]) -> Iterator[tuple[list[int], Any]]:
    tokenizer = hf.AutoTokenizer.from_pretrained(GPT2, pad_token="<|endoftext|>")
    ids = tokenizer([tokenizer.bos_token + text for text in texts]).input_ids
    for batch in batches(list(map(len, ids)), BATCH_TOKENS):
        padded = tokenizer.pad({"input_ids": [ids[at] for at in batch]}, return_tensors="pt")
        yield batch, padded.to(DEVICE)


@torch.inference_mode()
def _causal_scores(texts: list[str]) -> np.ndarray:
    model, scores = hf.AutoModelForCausalLM.from_pretrained(GPT2).to(DEVICE), np.zeros(len(texts))
    for batch, given in _batched(texts):
        predictions = model(**given, use_cache=False).logits.log_softmax(2)[:, :-1]
        own = predictions.gather(2, given.input_ids[:, 1:, None])[..., 0]
        scores[batch] = (own * given.attention_mask[:, 1:]).sum(1).cpu()
    return scores


@torch.inference_mode()
def _ends(prompts: list[str]) -> np.ndarray:
    model, ends = hf.AutoModel.from_pretrained(GPT2).to(DEVICE), np.zeros((len(prompts), 768))
    for batch, given in _batched(prompts):
        states = model(**given, use_cache=False).last_hidden_state
        ends[batch] = states[range(len(batch)), given.attention_mask.sum(1) - 1].cpu()
    return ends


def _with_minicons(model: str, texts: list[str]) -> np.ndarray:
    from minicons import scorer

    if model == GPT2:
        scoring, options = scorer.IncrementalLMScorer(model, DEVICE), {"bos_token": True}
    else:
        scoring, options = scorer.MaskedLMScorer(model, DEVICE), {"PLL_metric": "within_word_l2r"}
        scoring.tokenizer.batch_encode_plus = scoring.tokenizer  # transformers 5 lacks the name
    lengths = np.array([len(ids) for ids in scoring.tokenizer(texts).input_ids])
    scores = np.zeros(len(texts))
    for batch in batches(lengths if model == GPT2 else lengths * (lengths - 2), BATCH_TOKENS):
        own = [texts[at] for at in batch]
        scores[batch] = scoring.sequence_score(own, lambda each: each.sum().item(), **options)
    return scores


def replies(folder: Path, corpus: str, count: int, rounds: int, steps: int = 24) -> None:
    """From prompts to a stored corpus, beside a script that only keeps the ids in memory."""
    workspace = Workspace(folder)
    texts = workspace.corpus(corpus).select_sentences(count)["text"].unique(maintain_order=True)
    prompts = [text.rsplit(maxsplit=1)[0] for text in texts]
    asked = workspace.add_corpus("prompts", prompts)

    def ours(**options: Any) -> np.ndarray:
        options |= {"corpus": asked, "model": GPT2, "max_new_tokens": steps}
        own = generate(workspace=without_features(folder), **options)
        assert own
        return np.array([sum(json.loads(cell)["ids"]) for cell in own.columns["token_ids"]])

    @torch.inference_mode()
    def by_hand() -> np.ndarray:
        tokenizer = hf.AutoTokenizer.from_pretrained(GPT2, padding_side="left")
        tokenizer.pad_token, end = tokenizer.eos_token, tokenizer.eos_token_id
        model: Any = hf.AutoModelForCausalLM.from_pretrained(GPT2).to(DEVICE)
        given, sums = [tokenizer.bos_token + each for each in prompts], np.zeros(len(prompts))
        lengths = [len(ids) + steps for ids in tokenizer(given).input_ids]
        for batch in batches(lengths, 8 * BATCH_TOKENS):
            inputs = tokenizer([given[at] for at in batch], padding=True, return_tensors="pt")
            ids = model.generate(**inputs.to(DEVICE), max_new_tokens=steps, pad_token_id=end)
            sums[batch] = end + (ids * (ids != end)).sum(1).cpu().numpy()
        return sums

    ours(limit=1)  # imports and downloads are no part of the race
    contestants = {"layerprobe": ours, "transformers, sorted by length": by_hand}
    race_to_equal(f"generate: GPT-2, {len(prompts)} replies of {steps} tokens", contestants, rounds)
