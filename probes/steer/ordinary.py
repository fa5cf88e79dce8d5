"""What steering costs: the rise in loss on text that has nothing to do with the items."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from features import Vectors
from features.extraction.changes import Where
from features.settings import Settings
from features.store.made_corpora import corpus_of_text
from features.vectors.scores import score_rows, word_surprisals
from probes import Edit, Need, Result, Study
from probes.shared.statistics.arrays import Array

MOST_TEXTS = 100
_SENTENCES = """\
The train was late again, so we walked to the office.
Stir the sauce over a low heat until it thickens.
Prices rose by three per cent in the first half of the year.
I have never seen the river as high as this.
Could you send me the report before Friday?
She opened the window and listened to the rain.
The committee will publish its decision next month.
Most plants need light and water to grow.
He scored twice in the last ten minutes of the game.
If the program crashes, try starting it again.
They moved to the coast after the war.
The museum is closed on Mondays and public holidays.
Nobody knew where the money had gone.
Doctors say that a short walk every day can help.
What time does the last bus leave?
The novel tells the story of two brothers and their farm.
We are sorry that your order has not arrived.
Light from the sun takes eight minutes to reach us.
My neighbour plays the piano late at night.
The court ruled that the law was too vague.
It was the coldest winter in forty years.
Children learn a great deal by watching each other.
Turn left at the church and follow the road uphill.
Thank you for coming, and have a safe journey home."""


@dataclass(frozen=True)
class OrdinaryText:
    plain: Study  # which feeds a text as it is, without the items' template or chat
    rows: pl.DataFrame

    @classmethod
    def of(cls, study: Study, corpus: str | None) -> Self:
        name = corpus or corpus_of_text(study.store, *_SENTENCES.split("\n"), name="ordinary").name
        settings = Settings(
            corpus=name, long="truncate", device=study.device, bos=study.settings.bos
        )
        plain = Study(study.store, settings)
        plain.model, plain.told = study.model, study.told
        most = min(study.limit or MOST_TEXTS, MOST_TEXTS)
        if corpus and plain.corpus.size > most:
            study.tell(f"The loss is measured on {most} of the texts of {plain.corpus.name}.")
        return cls(plain, plain.corpus.select_sentences(most)[["sentence_id"]])

    def scores(self, edit: Edit | None = None) -> Need:
        depth = self.plain.model.info.depth
        return self.plain.need(self.rows, "subword", "scores", layers=[depth], edit=edit)

    def add_rises(
        self, result: Result, untouched: Vectors, added: Mapping[tuple[int, float], Array]
    ) -> None:
        """For each layer and strength, the mean of adding its vector and of taking it away."""
        # A causal model's first token is a sink for attention, and no reply steers it.
        at: Where = "words" if self.plain.model.info.causal else "all"
        needs = {
            f"{layer} {strength} {sign}": self.scores(Edit(layer, at, add=sign * vector))
            for (layer, strength), vector in added.items()
            for sign in (-1, 1)
        }
        found, before = self.plain.vectors(needs), _losses(untouched)
        for layer, strength in added:
            less, more = (_losses(found[f"{layer} {strength} {sign}"]) for sign in (-1, 1))
            rises = (less["loss"] + more["loss"]) / 2 - before["loss"]
            result.add_mean("rise", rises, before["sentence_id"], layer=layer, strength=strength)


def _losses(scores: Vectors) -> pl.DataFrame:
    return word_surprisals(score_rows(scores)).select("sentence_id", loss="plain_surprisal")
