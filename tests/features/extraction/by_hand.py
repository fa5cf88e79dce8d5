"""Scores as a user would compute them with transformers: one text and one mask at a time."""

from functools import cache
from itertools import pairwise

import torch
import transformers as hf


@cache
def loaded(folder):
    masked = "bert" in hf.AutoConfig.from_pretrained(folder).model_type
    loader = hf.AutoModelForMaskedLM if masked else hf.AutoModelForCausalLM
    return hf.AutoTokenizer.from_pretrained(folder), loader.from_pretrained(
        folder, dtype=torch.float32
    )


@torch.no_grad()
def predictions(folder, ids, layer=None):
    """Log-probabilities (positions, vocabulary); with a layer, through the lens."""
    model = loaded(folder)[1]
    output = model(torch.tensor([ids]), output_hidden_states=True)
    if layer is None:
        return output.logits[0].log_softmax(-1)
    head = {
        "gpt2": lambda hidden: model.lm_head(model.transformer.ln_f(hidden)),
        "llama": lambda hidden: model.lm_head(model.model.norm(hidden)),
        "bert": lambda hidden: model.cls(hidden),
    }[model.config.model_type]
    return head(output.hidden_states[layer])[0].log_softmax(-1)


def causal_ids(folder, text):
    tokenizer = loaded(folder)[0]
    return [tokenizer.bos_token_id, *tokenizer(text, add_special_tokens=False).input_ids]


def causal_scores(folder, ids, layer=None):
    """Of each token but the first."""
    rows = predictions(folder, ids, layer)
    return [rows[at, token].item() for at, token in enumerate(ids[1:])]


def masked_scores(folder, text, whole_word=True, layer=None):
    tokenizer = loaded(folder)[0]
    encoded, scores = tokenizer(text), []
    ids, words = encoded.input_ids, encoded.word_ids()
    for at in range(1, len(ids) - 1):
        hidden = [
            tokenizer.mask_token_id
            if other == at or (whole_word and other > at and words[other] == words[at])
            else token
            for other, token in enumerate(ids)
        ]
        scores.append(predictions(folder, hidden, layer)[at, ids[at]].item())
    return scores


def word_surprisals(folder, text):
    """Pimentel and Meister's, for words that single spaces part."""
    tokenizer, words = loaded(folder)[0], text.split()
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    spaced = torch.tensor([token[0] in "Ġ▁" or token == "<0x20>" for token in tokens])
    opening = spaced | (torch.arange(len(tokens)) == tokenizer.eos_token_id)
    ids = causal_ids(folder, text)
    rows, scores = predictions(folder, ids), causal_scores(folder, ids)
    ends = [len(causal_ids(folder, " ".join(words[:n]))) - 1 for n in range(len(words) + 1)]
    return [
        -sum(scores[start:end])
        - rows[end, opening].logsumexp(0).item()
        + rows[start, opening if spaced[ids[start + 1]] else ~spaced].logsumexp(0).item()
        for start, end in pairwise(ends)
    ]
