"""What a careful researcher writes: sort by length, cap each batch's tokens, and save arrays.

As a script: python by_hand.py MODEL SENTENCES.txt BATCH_TOKENS FOLDER
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """The indices of each batch."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while order:
        size = max(1, tokens // lengths[order[0]])
        yield order[:size]
        order = order[size:]


@torch.inference_mode()
def save_words(name: str, sentences: list[list[str]], batch_tokens: int, folder: Path) -> None:
    """Every word's first subword, a file for each layer; `places.npy` says which word a row is."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name).to(DEVICE)
    lengths = [len(ids) for ids in tokenizer(sentences, is_split_into_words=True).input_ids]
    vectors, places = [], []
    for batch in batches(lengths, batch_tokens):
        words = [sentences[index] for index in batch]
        encoded = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        firsts = [
            (row, span.start, index, word)
            for row, index in enumerate(batch)
            for word in range(len(sentences[index]))
            if (span := encoded.word_to_tokens(row, word))
        ]
        rows, positions, *_ = torch.tensor(firsts, device=DEVICE).T
        states = model(**encoded.to(DEVICE), output_hidden_states=True).hidden_states
        vectors.append([state[rows, positions].cpu().numpy() for state in states])
        places += [first[2:] for first in firsts]
    np.save(folder / "places.npy", places)
    for layer, parts in enumerate(zip(*vectors, strict=True)):
        np.save(folder / f"layer-{layer}.npy", np.concatenate(parts))


if __name__ == "__main__":
    name, path, batch_tokens, folder = sys.argv[1:]
    lines = Path(path).read_text("utf-8").splitlines()
    save_words(name, [line.split() for line in lines], int(batch_tokens), Path(folder))
