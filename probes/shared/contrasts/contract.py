"""The options of a probe that takes the table."""

from dataclasses import dataclass

from features.options import option
from features.study import Study
from probes.shared.contract import LABELS, Probe
from probes.shared.contrasts.items import Items, read_items


@dataclass(frozen=True, kw_only=True)
class ContrastProbe(Probe):
    contrast_column: str = option("contrast", "The column of the contrasting text.")
    answer_column: str = option("answer", "The column of the text's answer.")
    contrast_answer_column: str = option("contrast_answer", "The column of the contrast's answer.")

    real_corpus = "a table with the columns text, contrast, answer and contrast_answer"
    shared_options = ("text_column", "sheet", "header", "quoting", *LABELS, "seed", "storage")

    def items(self, study: Study) -> Items:
        columns = {
            "contrast": self.contrast_column,
            "answer": self.answer_column,
            "contrast_answer": self.contrast_answer_column,
        }
        if study.settings.as_feed().is_prompt and not study.model.info.has_mask:
            study.tell("The input ends before the answer: what the prompt has after it is cut.")
        return read_items(study, columns, sees_all=study.model.info.has_mask)
