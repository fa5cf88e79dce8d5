"""The places in a layer where a forward pass reads or edits. This loads neither torch nor NumPy.

A new place is a row of `PLACES`, and a new family of architectures one more name in a row.
"""

from dataclasses import dataclass
from typing import Literal

Side = Literal["input", "output"]


@dataclass(frozen=True)
class Place:
    description: str  # of its module, for messages
    first_layer: int  # the one that lies in the first block
    editable: bool
    modules: tuple[str, ...]  # its module's name inside a block, in each family
    side: Side = "output"  # of that module
    width: str = "dim"  # the attribute of `ModelInfo` that says how wide its vectors are
    in_feed_forward: bool = False  # so that a mixture of experts has it many times over


_ATTENTION_PROJECTIONS = (
    "attention.output.dense",  # BERT, RoBERTa, ELECTRA, DeBERTa
    "attention.out_lin",  # DistilBERT
    "attention.attn.o",  # MPNet
    "attn.Wo",  # ModernBERT
    "layer.0.SelfAttention.o",  # T5
    "attn.c_proj",  # GPT-2
    "attn.attention.out_proj",  # GPT-Neo
    "attn.out_proj",  # GPT-J, MPT
    "attention.dense",  # GPT-NeoX
    "self_attention.dense",  # BLOOM, Falcon
    "self_attn.out_proj",  # OPT, BART
    "self_attn.o_proj",  # Llama, Qwen, Gemma
    "self_attn.dense",  # Phi
)
_FEED_FORWARD_PROJECTIONS = (
    "output.dense",  # BERT, RoBERTa, ELECTRA, DeBERTa, MPNet
    "ffn.lin2",  # DistilBERT
    "mlp.Wo",  # ModernBERT
    "layer.1.DenseReluDense.wo",  # T5
    "mlp.c_proj",  # GPT-2, GPT-Neo
    "mlp.fc_out",  # GPT-J
    "ffn.down_proj",  # MPT
    "mlp.dense_4h_to_h",  # GPT-NeoX, BLOOM, Falcon
    "fc2",  # OPT, BART
    "mlp.down_proj",  # Llama, Qwen, Gemma
    "mlp.fc2",  # Phi
    "feed_forward.w2",  # LFM2
    "feed_forward.down_proj",  # Falcon-H1
)

# In the order in which a layer computes them.
PLACES: dict[str, Place] = {
    # It has maps and no vectors, and transformers returns them without a hook.
    "attention": Place("attention", first_layer=1, editable=False, modules=()),
    # The outputs of all query heads side by side, each `head_dim` wide.
    "head": Place(
        "attention projection",
        first_layer=1,
        editable=True,
        modules=_ATTENTION_PROJECTIONS,
        side="input",
        width="all_heads_dim",
    ),
    "neuron": Place(
        "feed-forward projection",
        first_layer=1,
        editable=True,
        modules=_FEED_FORWARD_PROJECTIONS,
        side="input",
        width="neurons",
        in_feed_forward=True,
    ),
    "ff": Place(
        "feed-forward projection",
        first_layer=1,
        editable=True,
        modules=_FEED_FORWARD_PROJECTIONS,
        in_feed_forward=True,
    ),
    # The input of the next block itself. After the last block, it is the model's output.
    "hidden": Place("block", first_layer=0, editable=True, modules=("",), side="input"),
}
EDITABLE = tuple(name for name, place in PLACES.items() if place.editable)


def order_of(place: str, layer: int) -> tuple[int, int]:
    """Sorts as the model computes. An edit reaches whatever does not sort before it."""
    return layer, list(PLACES).index(place)


def untouched_layer(place: str, layer: int) -> int:
    """The highest layer whose hidden state is complete before an edit at this place is made.

    That state is the input of the block that holds the place, so this is also the block's index.
    """
    return layer - PLACES[place].first_layer
