"""The model's own output head, on the hidden state of any layer."""

from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from features.errors import UserError
from features.extraction.forward import MISFITS, agree
from features.extraction.general import GeneralPass
from features.extraction.hooks import answering, changing_output

HEAD_ROWS = 256  # scored at once: each is as wide as the vocabulary
HEAD_TOKENS = 2048  # of the vocabulary, in one product
NO_FINAL_NORM = "its final norm cannot be found, so only its last layer can be scored"


class Head:
    """Every architecture builds its head differently, so the whole model is called, with the
    answer of its layers given. Logits are computed in float32: bfloat16 would round GPT-2's to 0.5.
    """

    def __init__(self, language_model: Any, general: GeneralPass, depth: int) -> None:
        self._model, self._general, self._depth = language_model, general, depth
        self._trial = general.inputs([general.trial(0, 1, 2)])
        answers: list[Any] = []
        with general.encoder.register_forward_hook(lambda _, __, output: answers.append(output)):
            expected = language_model(**self._trial).logits[0]
        self._answer = type(answers[0])  # a mixture of experts' head asks for fields of its own
        self._last_state = answers[0].last_hidden_state[0]
        self._vocabulary = language_model.get_output_embeddings()
        if not agree(own := self.logits(self._last_state), expected):
            raise ValueError("the head alone gives other scores than the whole model")
        self.rounds = own.dtype != torch.float32  # where it does not end in a plain linear layer
        self._scores_forms_alone = type(self._vocabulary) is nn.Linear
        forms = torch.arange(24).view(3, 8)
        try:
            found = self.form_logits(self._last_state, forms)
            self._scores_forms_alone &= agree(found, expected.gather(1, forms.to(expected.device)))
        except MISFITS:  # as where a bias is added afterwards
            self._scores_forms_alone = False

    def logits(self, hidden: Tensor, layer: int | None = None) -> Tensor:
        """From (rows, dim) to (rows, vocabulary). A lower layer gets the final norm first."""
        plain = type(self._vocabulary) is nn.Linear
        is_tuned = plain and "forward" in vars(self._vocabulary)  # as by `quicken_linears`
        if not plain or (is_tuned and self._vocabulary.weight.dtype == torch.float32):
            return self._call(hidden, layer)
        with answering(self._vocabulary, self._all_scores):
            return self._call(hidden, layer)

    def _all_scores(self, states: Tensor) -> Tensor:
        """In parts, which is quicker on a CPU and needs no float32 copy of the whole matrix."""
        weight, bias = self._vocabulary.weight, self._vocabulary.bias
        states = states.to(weight.device, torch.float32)
        scores = states.new_empty(*states.shape[:-1], len(weight))
        for first in range(0, len(weight), HEAD_TOKENS):
            part = slice(first, first + HEAD_TOKENS)
            scores[..., part] = functional.linear(states, weight[part].float())
        return scores if bias is None else scores.add_(bias)

    def _call(self, hidden: Tensor, layer: int | None) -> Tensor:
        if layer not in (None, self._depth):
            if self.final_norm is None:
                raise UserError(f"This model has no lens: {NO_FINAL_NORM}.")
            hidden = self.final_norm(hidden.to(self._last_state.device))
        answer = self._answer(last_hidden_state=hidden[:, None])
        ids = self._trial["input_ids"][:, :1].expand(len(hidden), 1)
        with answering(self._general.encoder, lambda *_, **__: answer):
            scores: Tensor = self._model(input_ids=ids).logits[:, 0]
        return scores

    def form_logits(self, hidden: Tensor, forms: Tensor, layer: int | None = None) -> Tensor:
        """Only for the tokens `forms`, (rows, forms), which spares the rest of the vocabulary."""
        if not self._scores_forms_alone:
            logits = self.logits(hidden, layer)
            return logits.gather(1, forms.to(logits.device))
        weight, bias = self._vocabulary.weight, self._vocabulary.bias
        forms = forms.to(weight.device)

        def scores(states: Tensor) -> Tensor:
            products: Tensor = states.to(weight.device, torch.float32) @ weight[forms].float().mT
            return products if bias is None else products + bias[forms][:, None]

        with answering(self._vocabulary, scores):
            return self._call(hidden, layer)

    @cached_property
    def final_norm(self) -> nn.Module | None:
        """The modules that run after the last block, whatever they are called; BERT has none."""
        encoder, blocks = self._general.encoder, self._general.blocks
        inside = {module for block in blocks for module in block.modules()}
        leaves = [m for m in encoder.modules() if m not in inside and not any(m.children())]
        ran: list[nn.Module] = []
        states: list[Tensor] = []

        def after_last_block(state: Tensor) -> Tensor:
            ran.clear()
            states.append(state[0].clone())
            return state

        with ExitStack() as hooks:
            for block in blocks[-1:]:
                hooks.enter_context(changing_output(block, after_last_block))
            for leaf in leaves:
                hooks.enter_context(leaf.register_forward_hook(lambda m, *_: ran.append(m)))
            encoder(**self._trial)
        for count in range(len(ran) + 1) if states else ():
            with torch.no_grad(), suppress(TypeError, RuntimeError):  # it is no norm
                if agree((norm := nn.Sequential(*ran[:count]))(states[0]), self._last_state):
                    return norm
        return None
