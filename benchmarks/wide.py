"""Time and memory at the width and vocabulary of a model of eight billion weights.

The model is random. Its layers are thin inside, which spares the matrix products and leaves the
size of every vector and logit as it is.
"""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

from benchmarks import corpora
from benchmarks.commands import probe
from benchmarks.timing import check_equal, race
from probes.erase.controls import shuffled_labels
from probes.erase.leace import Eraser, fit_erasers

VOCABULARY, WINDOW, LAYERS = 128_000, 1024, 2
CLASSES, SHUFFLES = 17, 8
HEADS = "select corpus, sentence_id, word_id, head as label from words"


def run(folder: Path, width: int, times: float, rounds: int) -> None:
    erasers(round(40_000 * times), width, rounds)
    model = write_model(folder / "model", width)
    fits(folder, model, round(50_000 * times), width)
    passes(folder, model, round(100 * times), round(20_000 * times))


def erasers(count: int, width: int, rounds: int) -> None:
    from concept_erasure import LeaceEraser

    x, y = labelled_vectors(count, width)
    labellings = [y, *shuffled_labels(y, [np.arange(count)], SHUFFLES, seed=0)]
    ours: list[Eraser] = []
    theirs: list[LeaceEraser] = []

    def with_one_whitening() -> None:
        ours[:] = fit_erasers(x, *labellings)

    def one_by_one() -> None:
        fit = partial(LeaceEraser.fit, svd_tol=1e-8, constrain_cov_trace=False)
        vectors = torch.tensor(x, dtype=torch.float64)
        theirs[:] = (fit(vectors, torch.tensor(np.eye(CLASSES)[each])) for each in labellings[:2])

    contestants = {"layerprobe, nine": with_one_whitening, "concept-erasure, two": one_by_one}
    race(f"Erasers of {count:,} vectors of width {width:,}", contestants, rounds)
    check_equal([ours[0](x[:100]), theirs[0](torch.tensor(x[:100]).double()).numpy()])
    print(f"  an eraser takes {sum(each.nbytes for each in vars(ours[0]).values()):,} bytes")


def fits(folder: Path, model: Path, count: int, width: int) -> None:
    treebank = corpora.write_treebank(folder / "words.conllu", count // 10)
    common = "--corpus", treebank, "--model", model, "--layer", 1
    few = peak(folder, "run", "classify", "--label", "upos", *common, "--limit", 500)
    print(f"\nPeak memory of a command on {count:,} words, beyond that of classify on 500")
    for title, command in {
        "classes": ("classify", "--label", "upos"),
        "numbers": ("classify", "--query", HEADS, "--label-type", "number"),
        "erase": ("erase", "--label", "upos", "--test-limit", 2),
    }.items():
        many = peak(folder, "run", *command, *common, "--limit", count)
        print(f"  {title:14}{(many - few) / (4 * count * width):6.2f} matrices", flush=True)


def passes(folder: Path, model: Path, items: int, words: int) -> None:
    weights = (model / "model.safetensors").stat().st_size
    print("\nPeak memory beyond the weights, in GB, at one and ten times the size")
    for title, write, size, command in (
        ("patch", write_contrasts, items, ("run", "patch")),
        ("attribution", write_contrasts, items, ("run", "patch", "--site", "head")),
        (
            "one document",
            write_document,
            words,
            ("features", "build", "--unit=subword", "--layer=1"),
        ),
    ):
        peaks = [
            peak(folder, *command, "--corpus", write(folder, each), "--model", model)
            for each in (size, 10 * size)
        ]
        print(f"  {title:14}", *(f"{(each - weights) / 1e9:6.2f}" for each in peaks), flush=True)


def peak(folder: Path, *arguments: object) -> int:
    """In a new workspace."""
    shutil.rmtree(folder / "home", ignore_errors=True)
    return probe(folder / "home", *arguments)


def labelled_vectors(count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """With columns of very different sizes, as activations have."""
    random = np.random.default_rng(0)
    x, y = random.standard_normal((count, width), np.float32), random.integers(CLASSES, size=count)
    x[np.arange(count), y] += 2
    x *= random.lognormal(size=width).astype(np.float32)
    return x, y


def write_model(folder: Path, width: int) -> Path:
    """A Llama that has a token for each word of the synthetic corpora."""
    forms = (stem + ending for stem in corpora.STEMS for ending in ("", "s"))
    words = ["<unk>", "<s>", "</s>", "the", "of", ".", *forms][:VOCABULARY]
    tokenizer = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, unk_token="<unk>", bos_token="<s>", eos_token="</s>"
    ).save_pretrained(folder)
    config = hf.LlamaConfig(
        vocab_size=VOCABULARY,
        hidden_size=width,
        num_hidden_layers=LAYERS,
        num_attention_heads=8,
        head_dim=8,
        intermediate_size=64,
        max_position_embeddings=WINDOW,
        tie_word_embeddings=True,
    )
    with torch.device("meta"):
        model = hf.LlamaForCausalLM(config)
    torch.manual_seed(0)
    model.to_empty(device="cpu").tie_weights()
    for weight in model.parameters():
        weight.data.uniform_(-0.03, 0.03) if weight.dim() > 1 else weight.data.fill_(1)
    model.save_pretrained(folder)
    return folder


def write_contrasts(folder: Path, count: int) -> Path:
    """Each answer repeats its text's last word, which even a random model prefers."""
    rows = [
        {"text": f"the {a} of the {b}", "contrast": f"the {a}s of the {b}s"}
        | {"answer": b, "contrast_answer": f"{b}s"}
        for a, b in np.reshape(corpora.STEMS[: 2 * count], (count, 2)).tolist()
    ]
    pl.DataFrame(rows).write_csv(path := folder / f"contrasts-{count}.csv")
    return path


def write_document(folder: Path, words: int) -> Path:
    """Of short words, since a line may have a million characters."""
    drawn = np.random.default_rng(0).choice([s for s in corpora.STEMS if len(s) == 3], words)
    (path := folder / f"document-{words}.txt").write_text(" ".join(drawn) + "\n")
    return path
