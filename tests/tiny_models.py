"""Tiny models with random weights, saved with their tokenizers. Each returns its folder."""

import string
from pathlib import Path
from unittest.mock import patch

import torch
import transformers as hf
from tokenizers import pre_tokenizers

COMMON = """
a about after all also an and any are as at back be because been before being between big bird
birds book books both boy boys but by cabinet came can cat cats child children come could day did
do does dog dogs down each even few first for from girl girls give go goes good had has have he her
here him his house houses how i if in into is it its just key keys know knows like likes little
long look made make makes man many may me men more most much must my near new no not now of old on
one only or other our out over people run runs said sat saw say says see sees she should sleep
sleeps small so some table take than that the their them then there these they think this those
through time to two under up us very was way we well were what when where which while who will with
woman women work works would year you your
"""
WORDS = COMMON.split()
ASCII = string.ascii_letters + string.digits + string.punctuation
# Like Llama 3's, it begins with the beginning token and trims each message.
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content | trim }}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)
_OPENING = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}"
    "{% endfor %}" + _OPENING
)
# Like Qwen3's, it shows reasoning in its own way, whichever way the message holds it.
THINKING_WITH_TOOLS = (
    "{% for m in messages %}<|im_start|>{{ m.role + '\n' }}"
    "{% set said = m.content if m.content is string else (m.content or []) | join('\n', 'text') %}"
    "{% set own = said.split('</think>')[0].split('<think>')[-1] if '</think>' in said else '' %}"
    "{% if m.reasoning_content or own %}<think>{{ m.reasoning_content or own | trim }}</think> "
    "{% endif %}{{ said.split('</think>')[-1] | trim }}"
    "{% for call in m.tool_calls %}<call>{{ call.function | tojson }}{% endfor %}<|im_end|>\n"
    "{% endfor %}" + _OPENING + "{% if enable_thinking is false %}<think></think>{% endif %}"
)


def knowing(words):
    """Models that are made in this context also have a token for each of these words."""
    return patch(f"{__name__}.WORDS", list(dict.fromkeys([*WORDS, *words])))


def tiny_bert(folder, layers=3, dim=32, heads=4, seed=0, head=True, pooler=True, **settings):
    """Uncased WordPiece: common words are one token, others are spelt letter by letter."""
    tokenizer = _wordpiece()
    config = hf.BertConfig(**_sizes(tokenizer, layers, dim, heads) | settings)
    torch.manual_seed(seed)
    if head:
        model = hf.BertForPreTraining(config) if pooler else hf.BertForMaskedLM(config)
    else:
        model = hf.BertModel(config, add_pooling_layer=pooler)
    return _save(folder, model, tokenizer)


def tiny_distilbert(folder, layers=3, dim=32, heads=4, seed=0):
    """Like the real one, it has no token types although its tokenizer gives them."""
    tokenizer = _wordpiece()
    config = hf.DistilBertConfig(
        vocab_size=len(tokenizer), n_layers=layers, dim=dim, n_heads=heads, hidden_dim=2 * dim
    )
    torch.manual_seed(seed)
    return _save(folder, hf.DistilBertForMaskedLM(config), tokenizer)


def tiny_roberta(folder, layers=3, dim=32, heads=4, seed=0):
    """Byte-level BPE. Like roberta-base, it has an output head and no pooler."""
    tokenizer = hf.RobertaTokenizer(**_byte_pairs(["<s>", "<pad>", "</s>", "<unk>", "<mask>"]))
    sizes = _sizes(tokenizer, layers, dim, heads) | {"max_position_embeddings": 514}
    torch.manual_seed(seed)
    model = hf.RobertaForMaskedLM(hf.RobertaConfig(**sizes, type_vocab_size=1))
    return _save(folder, model, tokenizer)


def tiny_gpt2(folder, layers=3, dim=32, heads=4, seed=0, **settings):
    """Causal, with byte-level BPE and no special token around the text."""
    tokenizer = hf.GPT2Tokenizer(**_byte_pairs(["<|endoftext|>"]))
    sizes = {"n_layer": layers, "n_embd": dim, "n_head": heads, "n_positions": 512} | settings
    config = hf.GPT2Config(vocab_size=len(tokenizer), **sizes, bos_token_id=0, eos_token_id=0)
    torch.manual_seed(seed)
    return _save(folder, hf.GPT2LMHeadModel(config), tokenizer)


def tiny_instruct(folder, template=CHATML):
    """Like SmolLM2-Instruct, it names as its `bos_token` the one that opens each turn."""
    ends = {"bos_token": "<|im_start|>", "eos_token": "<|im_end|>"}
    tokenizer = hf.GPT2Tokenizer(**_byte_pairs(["<|endoftext|>", *ends.values()]), **ends)
    tokenizer.chat_template = template
    sizes = {"n_layer": 2, "n_embd": 16, "n_head": 2, "n_positions": 512}
    config = hf.GPT2Config(vocab_size=len(tokenizer), **sizes, bos_token_id=1, eos_token_id=2)
    torch.manual_seed(0)
    return _save(folder, hf.GPT2LMHeadModel(config), tokenizer)


def tiny_t5(folder, layers=3, dim=32, heads=4, seed=0):
    """An encoder and a decoder, with a SentencePiece unigram vocabulary."""
    pieces = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>")]
    pieces += [(f"▁{word}", -3.0) for word in WORDS] + [(letter, -5.0) for letter in f"▁{ASCII}"]
    tokenizer = hf.T5Tokenizer(vocab=pieces, extra_ids=0, model_max_length=512)
    config = hf.T5Config(
        vocab_size=len(tokenizer),
        num_layers=layers,
        num_decoder_layers=1,
        d_model=dim,
        num_heads=heads,
        d_kv=dim // heads,
        d_ff=2 * dim,
    )
    torch.manual_seed(seed)
    return _save(folder, hf.T5ForConditionalGeneration(config), tokenizer)


def tiny_llama(folder, layers=3, dim=32, heads=4, seed=0):
    """Causal, with SentencePiece BPE and a token that begins the text."""
    bytes_ = [f"<0x{byte:02X}>" for byte in range(256)]
    pairs = _pairs(["<unk>", "<s>", "</s>", *bytes_, "▁", *ASCII], space="▁")
    tokenizer = hf.LlamaTokenizer(**pairs, add_bos_token=True)
    config = hf.LlamaConfig(**_sizes(tokenizer, layers, dim, heads), num_key_value_heads=heads // 2)
    torch.manual_seed(seed)
    return _save(folder, hf.LlamaForCausalLM(config), tokenizer)


def tiny_modernbert(folder, layers=3, dim=32, heads=4, seed=0):
    """Its local attention is narrow enough to matter in a short sentence."""
    tokenizer = _wordpiece()
    ends = {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
    sizes = _sizes(tokenizer, layers, dim, heads)
    config = hf.ModernBertConfig(**sizes, **ends, pad_token_id=0, local_attention=8)
    torch.manual_seed(seed)
    return _save(folder, hf.ModernBertForMaskedLM(config), tokenizer)


def tiny_model(folder, kind, loader=hf.AutoModelForCausalLM, **settings):
    """Any architecture: a masked one with BERT's kind of tokenizer, others with GPT-2's."""
    if loader is hf.AutoModelForMaskedLM:
        tokenizer = _wordpiece()
    else:
        tokenizer = hf.GPT2Tokenizer(**_byte_pairs(["<|endoftext|>"]))
    usual = _sizes(tokenizer, 3, 32, 4) | {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    if "text_config" in settings:  # a model of text and images
        settings["text_config"], usual = usual | settings["text_config"], {}
    stated = {name: value for name, value in (usual | settings).items() if value is not None}
    torch.manual_seed(0)
    return _save(folder, loader.from_config(hf.AutoConfig.for_model(kind, **stated)), tokenizer)


def _sizes(tokenizer, layers, dim, heads):
    return {
        "vocab_size": len(tokenizer),
        "num_hidden_layers": layers,
        "hidden_size": dim,
        "num_attention_heads": heads,
        "intermediate_size": 2 * dim,
        "max_position_embeddings": 512,
    }


def _wordpiece():
    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *string.punctuation]
    tokens += [f"##{letter}" for letter in letters] + WORDS
    return hf.BertTokenizer(vocab=_numbered(tokens), model_max_length=512)


def _byte_pairs(special):
    return _pairs([*special, *sorted(pre_tokenizers.ByteLevel.alphabet())], space="Ġ")


def _pairs(alphabet, space):
    """A BPE vocabulary in which each common word grows from the space, a letter at a time."""
    merges = {(space + word[:end], word[end]): 0 for word in WORDS for end in range(len(word))}
    return {"vocab": _numbered([*alphabet, *map("".join, merges)]), "merges": list(merges)}


def _numbered(tokens):
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def _save(folder, model, tokenizer):
    # Fresh biases are 0, fresh norms 1 and fresh attention flat, which would hide mistakes.
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    hf.logging.disable_progress_bar()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)
