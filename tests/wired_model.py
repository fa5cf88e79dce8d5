"""A one-layer GPT-2 whose answer rests on one planted direction, and ignores another."""

import torch
import transformers as hf

from tests.tiny_models import tiny_gpt2

USED, IGNORED = 0, 2  # each direction is this dimension minus the next, which a norm leaves alone
# Each noun's number, and whether it names a person.
NOUNS = {
    **{"cat": (-1, -1), "dog": (-1, -1), "cats": (1, -1), "dogs": (1, -1)},
    **{"boy": (-1, 1), "girl": (-1, 1), "boys": (1, 1), "girls": (1, 1)},
}


def direction(dimension):
    vector = torch.zeros(32)
    vector[dimension], vector[dimension + 1] = 1, -1
    return vector


def wired_gpt2(folder):
    """Layer 1 averages the words so far, so the last word gets both directions from the noun.

    The head reads "is" or "are" from the used one alone.
    """
    tiny_gpt2(folder, layers=1, tie_word_embeddings=False)
    model, tokenizer = (
        each.from_pretrained(folder) for each in (hf.GPT2LMHeadModel, hf.AutoTokenizer)
    )
    body, block = model.transformer, model.transformer.h[0]

    def token(word):
        (index,) = tokenizer(f" {word}").input_ids
        return index

    with torch.no_grad():
        for weight in model.parameters():
            weight.zero_()
        for norm in (block.ln_1, block.ln_2, body.ln_f):
            norm.weight += 1
        body.wte.weight[:, 4:].normal_(generator=torch.Generator().manual_seed(0))
        for word, (number, person) in NOUNS.items():
            body.wte.weight[token(word)] += 2 * number * direction(USED) + 2 * person * direction(
                IGNORED
            )
        block.attn.c_attn.weight[:4, 64:68] = torch.eye(4)
        block.attn.c_proj.weight[:4, :4] = 5 * torch.eye(4)
        model.lm_head.weight[token("are")] = direction(USED)
        model.lm_head.weight[token("is")] = -direction(USED)
    model.save_pretrained(folder)
    return str(folder)
