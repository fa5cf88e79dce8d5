"""The reference: transformers on one text at a time, sharing no code with the extractor.

It uses no offsets: it finds a word's tokens by counting the bytes that each token spells.
"""

import re

import numpy as np
import torch
import transformers as hf

from features.extraction.inputs import Input, pack_spans
from features.extraction.requests import Reading, Request

PROJECTIONS = {
    "bert": "encoder.layer.{}.output.dense",
    "roberta": "encoder.layer.{}.output.dense",
    "xlm-roberta": "encoder.layer.{}.output.dense",
    "distilbert": "transformer.layer.{}.ffn.lin2",
    "gpt2": "h.{}.mlp.c_proj",
    "t5": "encoder.block.{}.layer.1.DenseReluDense.wo",
    "llama": "layers.{}.mlp.down_proj",
    "modernbert": "layers.{}.mlp.Wo",
}
MASKED = ("bert", "roberta", "xlm-roberta", "distilbert", "modernbert")
BYTES_OF_SPACE = "ĠĊĉč"  # how byte-level BPE spells a space, a line break, a tab and a return


def marked(text, **facts):
    """An input from text in which | parts words that no space does, and ‖ begins a second text."""
    plain, words = "", []
    for part in re.findall(r"[^ \n\t|‖]+|[ \n\t]+|‖", text):
        if part == "‖":
            facts["pair_start"] = len(plain)
            continue
        if part.strip(" \n\t"):
            words.append((len(plain), len(plain) + len(part)))
        plain += part
    return Input(plain, pack_spans(words), **facts)


def written(text):
    """An input whose text is as it stands, with any | in it."""
    return Input(text, pack_spans(word.span() for word in re.finditer(r"\S+", text)))


TEXTS = [
    marked("The zookeepers near the house are|n't unflappable|."),
    marked("Dogs sleep"),
    marked("she said so ‖Nobody quibbled"),
    marked("  Cats\n\tsleep  (|1975|)"),
    marked("Dogs sleep"),
]
TARGETS = [
    marked("The zookeepers near the house are unflappable|.", target=5),
    marked("the wombat is|, here", target=2),
]


def every_request(info):
    """Inputs, and a request for each site and unit that the model has."""
    texts = [Reading(index) for index in range(len(TEXTS))]
    words = [Reading(i, w) for i, text in enumerate(TEXTS) for w in range(len(text.words))][::-1]
    spans = [Reading(0, 1, 6), Reading(1, 0, 0), Reading(2, 2, 4)]
    targets = [Reading(len(TEXTS) + i, candidates=("is", "are")) for i in range(len(TARGETS))]
    hiding = "mask" if info.has_mask else "before"
    units = {"mean": texts, "last": texts, "end": texts, "subword": texts, "span": spans}
    units |= {hiding: targets, "root": words[:3]} | ({"cls": texts} if info.has_cls else {})
    layers = tuple(range(info.depth + 1))
    requests = [
        *(Request("hidden", unit, layers, readings) for unit, readings in units.items()),
        *(Request("ff", unit, layers[1:], readings) for unit, readings in units.items()),
        *(Request("hidden", "word", layers, words, how) for how in ("first", "last", "mean")),
        Request("attention", "word", layers[1:], texts),
        Request("input", "subword", (None,), texts),
        Request("pooler", "cls", (None,), texts),
        Request("logits", hiding, (None,), targets),
    ]
    return TEXTS + TARGETS, [each for each in requests if each.site not in info.missing_sites]


def difference(ours, reference):
    """The largest distance between two rows, as a share of the reference's norm."""
    ours, reference = np.asarray(ours), np.asarray(reference)
    assert ours.shape == reference.shape
    return (np.linalg.norm(ours - reference, axis=-1) / np.linalg.norm(reference, axis=-1)).max()


def ink(text):
    return len(re.sub(r"[ \n\t\r]", "", text).encode())


class Plain:
    def __init__(self, name):
        self.name = name
        self.tokenizer = hf.AutoTokenizer.from_pretrained(name)
        self.kind = hf.AutoConfig.from_pretrained(name).model_type
        self.causal = self.kind not in (*MASKED, "t5")
        loader = hf.T5EncoderModel if self.kind == "t5" else hf.AutoModel
        self.model = loader.from_pretrained(name, attn_implementation="eager", dtype=torch.float32)
        self.byte_level = "Ġ" in "".join(self.tokenizer.tokenize("a a"))
        self.passes, self._language_model = {}, None

    @property
    def language_model(self):
        loader = hf.AutoModelForCausalLM if self.causal else hf.AutoModelForMaskedLM
        if self._language_model is None:
            self._language_model = loader.from_pretrained(self.name, dtype=torch.float32)
        return self._language_model

    def largest_difference(self, inputs, request, extracted):
        worst = 0
        for layer in request.layers:
            parts = [self.rows(inputs[r.input], request, r, layer) for r in request.readings]
            owners = [index for index, part in enumerate(parts) for _ in part]
            assert extracted.readings.tolist() == owners
            ours = extracted.vectors[layer]
            assert ours.dtype == np.float32
            if request.site == "attention":
                ours = np.split(ours, np.cumsum(extracted.widths)[:-1])
            rows = [row.numpy() for part in parts for row in part]
            worst = max(worst, *(difference(*pair) for pair in zip(ours, rows, strict=True)))
        return worst

    def ink_of(self, token_id):
        """How many bytes of the text, white space apart, a token spells."""
        token = self.tokenizer.convert_ids_to_tokens(token_id)
        if token_id in self.tokenizer.all_special_ids:
            return 0
        if self.byte_level:
            return len(re.sub(f"[ {BYTES_OF_SPACE}]", "", token))
        if byte := re.fullmatch("<0x(..)>", token):
            return int(chr(int(byte[1], 16)) not in " \n\t\r")
        return ink(token.removeprefix("##").replace("▁", ""))

    def subwords(self, ids, text, words):
        ends = np.cumsum([self.ink_of(each) for each in ids])
        starts = [0, *ends[:-1]]
        assert ends[-1] == ink(text), "the tokens do not spell the text"
        return [
            [
                at
                for at in range(len(ids))
                if max(starts[at], ink(text[:start])) < min(ends[at], ink(text[:end]))
            ]
            for start, end in words
        ]

    def encode(self, given):
        """The model's arguments, and each word's positions."""
        text, words, cut = given.text, given.words, given.pair_start
        if given.target is not None and self.kind not in MASKED:
            text, words = text[: words[given.target][0]].rstrip(), words[: given.target]
        one_text = cut is None or (self.causal and self.byte_level)
        encoded = self.tokenizer(*([text] if one_text else [text[: cut - 1], text[cut:]]))
        ids, types = encoded.input_ids, encoded.get("token_type_ids")
        if self.causal and self.tokenizer.bos_token_id not in (None, ids[0]):
            ids = [self.tokenizer.bos_token_id, *ids]
        spans = self.subwords(ids, text, words)
        if given.target is not None and self.kind in MASKED:
            first, last = spans[given.target][0], spans[given.target][-1]
            ids = [*ids[:first], self.tokenizer.mask_token_id, *ids[last + 1 :]]
            spans[given.target], types = [first], types and types[: len(ids)]
        arguments = {"input_ids": torch.tensor([ids])}
        if self.kind == "bert":
            arguments["token_type_ids"] = torch.tensor([types])
        return arguments, spans

    @torch.no_grad()
    def forward(self, arguments):
        ff, config = [None], self.model.config.get_text_config()
        hooks = [
            self.model.get_submodule(PROJECTIONS[self.kind].format(layer)).register_forward_hook(
                lambda module, inputs, output: ff.append(output.reshape(-1, output.shape[-1]))
            )
            for layer in range(config.num_hidden_layers if self.kind in PROJECTIONS else 0)
        ]
        output = self.model(**arguments, output_hidden_states=True, output_attentions=True)
        for hook in hooks:
            hook.remove()
        return output, ff

    def states(self, ids, layer):
        return self.forward({"input_ids": torch.tensor([ids])})[0].hidden_states[layer][0].numpy()

    @torch.no_grad()
    def rows(self, given, request, reading, layer):
        if given not in self.passes:
            arguments, words = self.encode(given)
            self.passes[given] = (arguments, words, *self.forward(arguments))
        arguments, words, output, ff = self.passes[given]
        match request.site:
            case "pooler":
                return output.pooler_output
            case "input":
                return self.model.get_input_embeddings().weight[arguments["input_ids"][0]]
            case "attention":
                owners = np.bincount([at for word in words for at in word])
                sent = (
                    head[source].mean(0).tolist()
                    for head in output.attentions[layer - 1][0]
                    for source in words
                )
                return torch.tensor(
                    [[sum(row[at] / owners[at] for at in word) for word in words] for row in sent]
                )
            case "logits":
                encode = self.tokenizer.encode
                ids = [encode(f"it {f}", add_special_tokens=False)[-1] for f in reading.candidates]
                states = self.language_model(**arguments).logits[0][:, ids]
            case _:
                states = ff[layer] if request.site == "ff" else output.hidden_states[layer][0]
        return self.unit(states, words, given, request, reading)

    @staticmethod
    def unit(states, words, given, request, reading):
        match request.unit:
            case "cls":
                return [states[0]]
            case "end":
                return [states[-1]]
            case "mean":
                return [states[sorted({at for word in words for at in word})].mean(0)]
            case "last" | "before":
                return [states[words[-1][-1]]]
            case "subword":
                return states
            case "span":
                return [states[words[reading.word][0]], states[words[reading.end_word][-1]]]
            case "mask":
                return states[words[given.target]]
        own = states[words[reading.word]]
        return [{"first": own[0], "last": own[-1], "mean": own.mean(0)}[request.pooling]]


def extract(extractor, inputs, *requests, feed=None):
    return extractor.run(extractor.prepare(inputs, requests, feed))


def token_ids(extractor, given, feed=None):
    """What the model is given."""
    request = Request("input", "subword", (None,), [Reading(0)])
    return extract(extractor, [given], request, feed=feed)[0].columns["token_id"].tolist()
