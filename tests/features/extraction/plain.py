"""The reference: transformers on one sentence at a time, sharing no code with the extractor."""

import numpy as np
import torch
import transformers as hf

from features.extraction.requests import Input, Reading, Request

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
TEXTS = [
    Input(("The", "zookeepers", "near", "the", "house", "are", "unflappable", ".")),
    Input(("Dogs", "sleep")),
    Input(("she", "said", "so", "Nobody", "quibbled"), pair_start=3),
    Input(("Cats", "sleep")),
    Input(("Dogs", "sleep")),
]
TARGETS = [Input(TEXTS[0].words, target=5), Input(("the", "wombat", "is", "here"), target=2)]


def every_request(info):
    """Inputs, and a request for each site and unit that the model has."""
    texts = [Reading(index) for index in range(len(TEXTS))]
    words = [Reading(i, w) for i, text in enumerate(TEXTS) for w in range(len(text.words))][::-1]
    spans = [Reading(0, 1, 6), Reading(1, 0, 0), Reading(2, 2, 4)]
    targets = [Reading(len(TEXTS) + i, candidates=("is", "are")) for i in range(len(TARGETS))]
    hiding = "mask" if info.has_mask else "before"
    units = {"mean": texts, "last": texts, "subword": texts, "span": spans, hiding: targets}
    units |= {"root": words[:3]} | ({"cls": texts} if info.has_cls else {})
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
    assert ours.shape == reference.shape
    return (np.linalg.norm(ours - reference, axis=-1) / np.linalg.norm(reference, axis=-1)).max()


class Plain:
    def __init__(self, name):
        self.name = name
        self.tokenizer = hf.AutoTokenizer.from_pretrained(name, add_prefix_space=True)
        self.kind = hf.AutoConfig.from_pretrained(name).model_type
        loader = hf.T5EncoderModel if self.kind == "t5" else hf.AutoModel
        self.model = loader.from_pretrained(name, attn_implementation="eager", dtype=torch.float32)
        self.passes = {}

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

    def encode(self, given, **options):
        words = list(given.words)
        if given.target is not None and self.tokenizer.mask_token:
            words[given.target] = self.tokenizer.mask_token
        elif given.target is not None:
            words = words[: given.target]
        cut = given.pair_start
        texts = [words] if cut is None else [words[:cut], words[cut:]]
        encoded = self.tokenizer(*texts, is_split_into_words=True, return_tensors="pt", **options)
        owners = [
            None if word is None else word + (cut if text else 0)
            for word, text in zip(encoded.word_ids(), encoded.sequence_ids(), strict=True)
        ]
        spans = [[at for at, o in enumerate(owners) if o == word] for word in range(len(words))]
        return encoded, spans

    @torch.no_grad()
    def forward(self, encoded):
        ff = [None]
        hooks = [
            self.model.get_submodule(PROJECTIONS[self.kind].format(layer)).register_forward_hook(
                lambda module, inputs, output: ff.append(output[0])
            )
            for layer in range(self.model.config.num_hidden_layers)
        ]
        output = self.model(**encoded, output_hidden_states=True, output_attentions=True)
        for hook in hooks:
            hook.remove()
        return output, ff

    @torch.no_grad()
    def rows(self, given, request, reading, layer):
        encoded, words = self.encode(given)
        if given not in self.passes:
            self.passes[given] = self.forward(encoded)
        output, ff = self.passes[given]
        match request.site:
            case "pooler":
                return output.pooler_output
            case "input":
                return self.model.get_input_embeddings()(encoded.input_ids[0])
            case "attention":
                return [
                    torch.stack([head[source][:, target].sum(1).mean() for target in words])
                    for head in output.attentions[layer - 1][0]
                    for source in words
                ]
            case "logits":
                states = self.scores(encoded, request.unit, reading.candidates)
            case _:
                states = ff[layer] if request.site == "ff" else output.hidden_states[layer][0]
        return self.unit(states, words, given, request, reading)

    def scores(self, encoded, unit, forms):
        loader = hf.AutoModelForMaskedLM if unit == "mask" else hf.AutoModelForCausalLM
        ids = self.tokenizer(list(forms), is_split_into_words=True, add_special_tokens=False)
        return loader.from_pretrained(self.name)(**encoded).logits[0][:, ids.input_ids]

    @staticmethod
    def unit(states, words, given, request, reading):
        match request.unit:
            case "cls":
                return [states[0]]
            case "mean":
                return [states[[at for word in words for at in word]].mean(0)]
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


def extract(extractor, inputs, *requests):
    return extractor.run(extractor.prepare(inputs, requests))
