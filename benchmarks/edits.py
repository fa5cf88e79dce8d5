"""Patching and erasing at every layer, beside a plain loop with hooks over batches."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
import transformers as hf

from benchmarks.building import without_features
from benchmarks.by_hand import DEVICE, batches
from benchmarks.decoding import BATCH_TOKENS, GPT2, computed
from benchmarks.timing import race_to_equal
from features.corpora.sample.contrasts import sample_contrasts
from features.settings import Settings
from features.study import Study
from probes.erase.leace import fit_erasers

LAYERS = range(13)


def patch(folder: Path, count: int, rounds: int) -> None:
    """The whole probe. Each word is one token, so the loop needs no alignment and no padding."""
    tokenizer = hf.AutoTokenizer.from_pretrained(GPT2)
    rows = pl.DataFrame(sample_contrasts()).with_columns(
        pl.col("text", "contrast").str.replace(" ___.*", "")
    )
    are_simple = [
        all(len(tokenizer.tokenize(text)) == 5 for text in pair)
        for pair in rows["text", "contrast"].rows()
    ]
    rows = rows.filter(are_simple).unique("text", maintain_order=True).head(count)
    rows.write_csv(path := folder / "contrasts.csv")

    def ours(**options: Any) -> np.ndarray:
        patches = computed(folder, "patch", corpus=path, model=GPT2, **options).views["patches"]
        return patches["recovered"].to_numpy()

    ours(limit=2, layer=12)  # imports and downloads are no part of the race
    contestants = {"layerprobe": ours, "a loop with hooks": lambda: _patch_by_hand(rows)}
    race_to_equal(f"patch: GPT-2, {rows.height} items, 5 words, 13 layers", contestants, rounds)


@torch.inference_mode()
def _patch_by_hand(rows: pl.DataFrame) -> np.ndarray:
    tokenizer = hf.AutoTokenizer.from_pretrained(GPT2)
    model = hf.AutoModelForCausalLM.from_pretrained(GPT2, use_cache=False).to(DEVICE)
    places = [model.transformer.drop, *model.transformer.h[:-1], model.transformer.ln_f]

    def ids(before: str, column: str) -> torch.Tensor:
        encoded = tokenizer([before + each for each in rows[column]], return_tensors="pt")
        return encoded.input_ids.to(DEVICE)

    texts, contrasts = (ids(tokenizer.bos_token, name) for name in ("text", "contrast"))
    forms = torch.cat([ids(" ", "answer"), ids(" ", "contrast_answer")], 1)

    def margins() -> torch.Tensor:
        return -model(texts, logits_to_keep=1).logits[:, 0].gather(1, forms).diff()[:, 0]

    sources = model.transformer(contrasts, output_hidden_states=True).hidden_states
    own, recovered = margins(), []
    for place, source in zip(places, sources, strict=True):
        for word in range(1, 6):
            with _hooked(place, (slice(None), word), lambda _, new=source[:, word]: new):
                recovered.append(own - margins())
    return torch.cat(recovered).cpu().numpy()


def erase(folder: Path, corpus: str, count: int, rounds: int) -> None:
    """The edited passes. Both contestants are given the same 26 erasers, which are fitted once."""
    study = Study(without_features(folder).store, Settings(corpus=corpus))
    verbs = study.corpus.select_examples("agreement", 2 * count + 50)
    concept = study.vectors(study.need(verbs, "mask"))
    tested = study.vectors(study.need(verbs, "mask", "logits")).rows.head(count)
    labels = (concept.rows["label"] == "Plur").to_numpy().astype(int)
    shuffled = np.random.default_rng(0).permutation(labels)
    erasers = [
        (layer, eraser)
        for layer in LAYERS
        for eraser in fit_erasers(concept.matrix(layer), labels, shuffled)
    ]

    def ours() -> np.ndarray:
        without_features(folder)
        edits = [each.as_edit(at, "target") for at, each in erasers]
        needs = {str(n): study.need(tested, "mask", "logits", edit=e) for n, e in enumerate(edits)}
        return np.array([forms.margins() for forms in study.vectors(needs).values()])

    words = tested.drop("text").join(
        study.corpus.words, ["sentence_id", "word_id"], maintain_order="left"
    )
    places = zip(tested["text"], words["char_start"], words["char_end"], strict=True)
    texts = [f"{text[:start]}[MASK]{text[end:]}" for text, start, end in places]
    forms = tested["right_form", "wrong_form"].rows()
    contestants = {
        "layerprobe": ours,
        "a loop with hooks": lambda: _erase_by_hand(study.model.name, texts, forms, erasers),
    }
    race_to_equal(f"erase: BERT, {len(texts)} verbs, 13 layers with controls", contestants, rounds)


@torch.inference_mode()
def _erase_by_hand(name: str, texts: list[str], forms: list[Any], erasers: list[Any]) -> np.ndarray:
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    model = hf.AutoModelForMaskedLM.from_pretrained(name).to(DEVICE)
    places = [model.bert.embeddings, *model.bert.encoder.layer]
    ids = torch.tensor([tokenizer(" ".join(both)).input_ids[1:3] for both in forms], device=DEVICE)
    margins = np.zeros((len(erasers), len(texts)))
    for batch in batches(list(map(len, tokenizer(texts).input_ids)), BATCH_TOKENS // 2):
        given = tokenizer([texts[at] for at in batch], padding=True, return_tensors="pt").to(DEVICE)
        masks = given.input_ids == tokenizer.mask_token_id
        for number, (layer, eraser) in enumerate(erasers):
            dense = np.eye(len(eraser.add), dtype=np.float32) + eraser.left @ eraser.right
            matrix, add = (torch.from_numpy(a).to(DEVICE) for a in (dense, eraser.add))
            with _hooked(places[layer], masks, lambda h, m=matrix, b=add: h @ m.T + b):
                logits = model.cls(model.bert(**given).last_hidden_state[masks])
            margins[number, batch] = -logits.gather(1, ids[batch]).diff()[:, 0].cpu()
    return margins


def _hooked(module: Any, at: Any, change: Callable[..., Any]) -> AbstractContextManager[Any]:
    def hook(_module: Any, _inputs: Any, output: torch.Tensor) -> None:
        output[at] = change(output[at])

    return module.register_forward_hook(hook)
