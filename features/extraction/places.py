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
    width: str = "dim"  # the field of `ModelInfo` that says how wide its vectors are
    in_feed_forward: bool = False  # so that a mixture of experts has it many times over


# In the order in which a layer computes them.
PLACES: dict[str, Place] = {
    # It has maps and no vectors, and transformers returns them without a hook.
    "attention": Place("attention", first_layer=1, editable=False, modules=()),
    "ff": Place(
        "feed-forward projection",
        first_layer=1,
        editable=True,
        modules=(
            "output.dense",  # BERT, RoBERTa, ELECTRA, DeBERTa
            "ffn.lin2",  # DistilBERT
            "mlp.c_proj",  # GPT-2
            "layer.1.DenseReluDense.wo",  # T5
            "mlp.down_proj",  # Llama, Qwen, Gemma
            "mlp.Wo",  # ModernBERT
            "mlp.dense_4h_to_h",  # GPT-NeoX
            "fc2",  # OPT, BART
            "mlp.fc_out",  # GPT-J
            "mlp.fc2",  # Phi
            "ffn.down_proj",  # MPT
            "feed_forward.w2",  # LFM2
            "feed_forward.down_proj",  # Falcon-H1
        ),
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
