"""The inputs that layerprobe 0.2 fed or scored wrongly. Their vectors get no key of today."""

import re
from collections.abc import Collection
from dataclasses import replace

from features.errors import UserError
from features.extraction.chats import Chat
from features.extraction.feed import Feed, template_names
from features.extraction.inputs import Input, is_plain
from features.extraction.pieces import later_pieces
from features.extraction.prompts import Prompt, render
from features.extraction.requests import ModelInfo
from features.extraction.sites import SITES
from features.extraction.tokenizing import Tokenizer
from features.store.migrations.old_models import OldModel
from features.store.recipe import Recipe

_LOOKS_SPECIAL = re.compile(r"<\|.+?\|>|</?(s|mask|pad|unk|bos|eos)>|\[(CLS|SEP|MASK|PAD|UNK)\]")


def has_rounded_logits(recipe: Recipe) -> bool:
    """Both releases ran the output head in the model's own precision."""
    return SITES[recipe.site].is_score and recipe.precision != "float32"


def may_be_misfed(given: Input) -> bool:
    """For when the tokenizer cannot be had."""
    has_special = any(map(_LOOKS_SPECIAL.search, given.strings))
    return has_special or not all(map(is_plain, given.messages))


def misfed(inputs: Collection[Input], recipe: Recipe, model: OldModel | None) -> set[Input]:
    """`recipe` is the set's own."""
    names = template_names(recipe.template or "{text}")
    if recipe.unit == "pair" and names[-1] != "text":  # the later columns were not scored
        return set(inputs)
    if not model or not (tokenizer := model.tokenizer):
        return set(filter(may_be_misfed, inputs))
    info, feed = model.info, recipe.feed
    wrong = {given for given in inputs if tokenizer.special_in(given.strings)}  # it was spelt out
    if feed.is_prompt or info.begin_token != info.bos_token:
        wrong |= {given for given in inputs if not _has_same_tokens(given, feed, info, tokenizer)}
    if recipe.site == "scores" and info.has_mask and recipe.variant == "standard":
        wrong |= {given for given in inputs if _hid_too_much(given, tokenizer)}
    return wrong


def _has_same_tokens(given: Input, feed: Feed, info: ModelInfo, tokenizer: Tokenizer) -> bool:
    """0.2 passed only a message's role and content, and put `bos_token` first, also in a chat."""
    plain = tuple({"role": each["role"], "content": each.get("content")} for each in given.messages)
    try:
        chat = Chat(tokenizer.backend, {}) if feed.chat else None
        prompt, earlier = (render(g, feed, chat) for g in (given, replace(given, messages=plain)))
    except UserError:  # the template drops a message
        return False
    now = [token.id for token in tokenizer.encode(prompt, feed.begin_token(info))]
    then = [token.id for token in tokenizer.encode(earlier, None)]
    bos = tokenizer.backend.bos_token_id if info.causal else None
    if not feed.bos:  # then a second beginning token stayed
        return now == then and not (info.adds_bos and _begins_with_bos(prompt, info))
    return now == (then if bos is None or then[:1] == [bos] else [bos, *then])


def _begins_with_bos(prompt: Prompt, info: ModelInfo) -> bool:
    return prompt.framed and info.bos_token is not None and prompt.text.startswith(info.bos_token)


def _hid_too_much(given: Input, tokenizer: Tokenizer) -> bool:
    """0.2 masked the rest of the tokenizer's word, however long."""
    tokens = tokenizer.encode(render(given, Feed(), None), None)
    then = [at for at, token in enumerate(tokens) if token.continues and not token.added]
    return then != list(later_pieces(tokens, given.text, tokenizer))
