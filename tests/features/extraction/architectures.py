"""The architectures that are tested, each tiny, with what a user would look up about it."""

from dataclasses import dataclass, field

import transformers as hf

from tests.tiny_models import tiny_model

CAUSAL, MASKED, TWO_STACKS = hf.AutoModelForCausalLM, hf.AutoModelForMaskedLM, hf.AutoModel
LOCAL = 8  # tokens in a sliding window, a chunk, or the reach of LongRoPE's short frequencies
WINDOW = 48


@dataclass(frozen=True)
class Architecture:
    kind: str
    blocks: str | None  # their path in the model; None where they share weights
    attention: str | None  # in a block, the attention's output projection; None if it is refused
    ff: str | None  # likewise the feed-forward's
    settings: dict = field(default_factory=dict)
    loader: type = CAUSAL
    side_path: bool = False

    def save(self, folder):
        settings = self.settings
        if "text_config" not in settings:
            settings = {"max_position_embeddings": WINDOW} | settings
        return str(tiny_model(folder, self.kind, self.loader, **settings))


# Four query heads share two of keys and values, and are together wider than the model.
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
SLIDING = GROUPED | {"sliding_window": LOCAL}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
LONG_ROPE = {
    "num_key_value_heads": 2,
    "original_max_position_embeddings": LOCAL,
    "rope_parameters": {
        "rope_type": "longrope",
        "short_factor": [1.0] * 4,
        "long_factor": [4.0] * 4,
    },
}
GEMMA4 = SLIDING | {"global_head_dim": 32, "hidden_size_per_layer_input": 0}
GEMMA4_EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 4,
    "top_k_experts": 2,
    "moe_intermediate_size": 16,
}
GEMMA4_SMALL = {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 1024}
LLAMA4 = GROUPED | EXPERTS | {"intermediate_size_mlp": 64, "attention_chunk_size": LOCAL}
MAMBA = {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": LOCAL}
LATENT = {
    "num_key_value_heads": 4,
    "first_k_dense_replace": 3,
    **dict.fromkeys(("q_lora_rank", "kv_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim"), 8),
    "v_head_dim": 12,
}
IMAGES = {
    "text_config": SLIDING | {"max_position_embeddings": WINDOW},
    "vision_config": {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 3}
    | {"image_size": 32, "num_attention_heads": 2},
    "mm_tokens_per_image": 4,
}
LOCAL_AND_GLOBAL = {"attention_types": [[["local"], 2], [["global"], 1]], "window_size": LOCAL}
RELATIVE = {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "conv_kernel_size": 3}
BERT = "attention.output.dense", "output.dense"
LLAMA = "model.layers", "self_attn.o_proj", "mlp.down_proj"
WITH_EXPERTS = "model.layers", "self_attn.o_proj", None
BLOOM = "transformer.h", "self_attention.dense", "mlp.dense_4h_to_h"

ARCHITECTURES = {
    "bert": Architecture("bert", "bert.encoder.layer", *BERT, loader=MASKED),
    "roberta": Architecture(
        "roberta", "roberta.encoder.layer", *BERT, {"max_position_embeddings": WINDOW + 1}, MASKED
    ),
    "electra": Architecture("electra", "electra.encoder.layer", *BERT, loader=MASKED),
    "deberta-v2": Architecture("deberta-v2", "deberta.encoder.layer", *BERT, RELATIVE, MASKED),
    "distilbert": Architecture(
        "distilbert",
        "distilbert.transformer.layer",
        "attention.out_lin",
        "ffn.lin2",
        {"hidden_dim": 64},
        MASKED,
    ),
    "mpnet": Architecture(
        "mpnet",
        "mpnet.encoder.layer",
        "attention.attn.o",
        "output.dense",
        {"max_position_embeddings": WINDOW + 2},
        MASKED,
    ),
    "modernbert": Architecture(
        "modernbert", "model.layers", "attn.Wo", "mlp.Wo", {"local_attention": LOCAL}, MASKED
    ),
    "convbert": Architecture(
        "convbert", "convbert.encoder.layer", None, "output.dense", {"embedding_size": 32}, MASKED
    ),
    "fnet": Architecture("fnet", "fnet.encoder.layer", None, "output.dense", loader=MASKED),
    "albert": Architecture("albert", None, None, None, loader=MASKED),
    "t5": Architecture(
        "t5",
        "block",
        "layer.0.SelfAttention.o",
        "layer.1.DenseReluDense.wo",
        {"d_kv": 16, "d_ff": 64, "num_decoder_layers": 1},
        TWO_STACKS,
    ),
    "bart": Architecture(
        "bart",
        "layers",
        "self_attn.out_proj",
        "fc2",
        {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "decoder_layers": 1},
        TWO_STACKS,
    ),
    "gpt2": Architecture("gpt2", "transformer.h", "attn.c_proj", "mlp.c_proj"),
    "gpt-neo": Architecture(
        "gpt_neo", "transformer.h", "attn.attention.out_proj", "mlp.c_proj", LOCAL_AND_GLOBAL
    ),
    "gpt-j": Architecture(
        "gptj", "transformer.h", "attn.out_proj", "mlp.fc_out", {"rotary_dim": 4}
    ),
    "pythia": Architecture("gpt_neox", "gpt_neox.layers", "attention.dense", "mlp.dense_4h_to_h"),
    "opt": Architecture(
        "opt", "model.decoder.layers", "self_attn.out_proj", "fc2", {"ffn_dim": 64}
    ),
    "bloom": Architecture("bloom", *BLOOM),
    "falcon": Architecture("falcon", *BLOOM),
    "mpt": Architecture(
        "mpt",
        "transformer.blocks",
        "attn.out_proj",
        "ffn.down_proj",
        {"max_position_embeddings": None, "max_seq_len": WINDOW},
    ),
    "llama": Architecture("llama", *LLAMA, GROUPED),
    "llama4": Architecture("llama4_text", *WITH_EXPERTS, LLAMA4),
    "mistral": Architecture("mistral", *LLAMA, SLIDING),
    "mixtral": Architecture("mixtral", *WITH_EXPERTS, GROUPED | EXPERTS),
    "qwen2": Architecture("qwen2", *LLAMA, GROUPED),
    "qwen3": Architecture("qwen3", *LLAMA, GROUPED),
    "gemma": Architecture("gemma", *LLAMA, GROUPED),
    "gemma2": Architecture("gemma2", *LLAMA, SLIDING),
    "gemma3": Architecture("gemma3_text", *LLAMA, SLIDING),
    "gemma3-images": Architecture("gemma3", "model.language_model.layers", *LLAMA[1:], IMAGES),
    "gemma4": Architecture("gemma4_text", "model.layers", None, "mlp.down_proj", GEMMA4),
    "gemma4-experts": Architecture(
        "gemma4_text", "model.layers", None, None, GEMMA4 | GEMMA4_EXPERTS
    ),
    "gemma4-small": Architecture(
        "gemma4_text",
        "model.layers",
        None,
        "mlp.down_proj",
        GEMMA4 | GEMMA4_SMALL,
        side_path=True,
    ),
    "olmo": Architecture("olmo", *LLAMA),
    "olmo2": Architecture("olmo2", *LLAMA),
    "gpt-oss": Architecture("gpt_oss", *WITH_EXPERTS, SLIDING | EXPERTS),
    "deepseek-v3": Architecture("deepseek_v3", *LLAMA, LATENT),
    "phi": Architecture("phi", "model.layers", "self_attn.dense", "mlp.fc2"),
    "phi3": Architecture("phi3", *LLAMA, LONG_ROPE),
    "lfm2": Architecture(
        "lfm2",
        "model.layers",
        None,
        "feed_forward.w2",
        {"num_key_value_heads": 2, "full_attn_idxs": [1]},
    ),
    "falcon-h1": Architecture("falcon_h1", *LLAMA[:2], "feed_forward.down_proj", GROUPED | MAMBA),
}
