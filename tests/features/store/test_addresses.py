"""What names an item, a recipe and a corpus. Stored workspaces depend on these staying so."""

from dataclasses import replace

import numpy as np
import polars as pl

from features.extraction.inputs import Input, Item, pack_spans
from features.store.corpus_versions import content_of
from features.store.recipe import Recipe
from probes import Edit
from tests.features.corpora.format_samples import SAMPLES, read

TEXT = Input("Grüß dich", pack_spans([(0, 4), (5, 9)]))


def test_an_items_key_is_pinned():
    said = ({"role": "user", "content": "x"},)
    full = replace(TEXT, pair_start=5, target=0, columns=(("a", "b"),), messages=said)
    change = Edit(1, "all", add=np.ones(2)).change
    items = [Item(TEXT), Item(TEXT, 0), Item(full, 0, 1, ("are", "is"), TEXT, change, (1,), TEXT)]

    assert [item.key for item in items] == [
        3759173912945625614,
        8665747680163238156,
        6607813402333506312,
    ]


def test_a_message_counts_with_all_its_fields_and_is_stored_whole():
    calls = [[{"a": 1, "b": 2}], [{"b": 2, "a": 1}], []]
    inputs = [replace(TEXT, messages=({"role": "user", "tool_calls": each},)) for each in calls]

    assert len({each.key for each in inputs}) == 3
    assert [Input.from_json(each.as_json()).key for each in inputs] == [i.key for i in inputs]


def test_a_recipes_id_is_pinned_and_leaves_defaults_out():
    recipe = Recipe(extraction_version=2, revision="abc", site="hidden", unit="cls")

    assert recipe.id == "68d3bbb7e27aad5c" != replace(recipe, bos=False).id


def test_a_corpuss_content_is_pinned(tmp_path):
    assert content_of(read(tmp_path, SAMPLES["conllu"])) == "f693f073ba0b6409"


def test_a_new_column_counts_once_it_holds_something(tmp_path):
    tables = read(tmp_path, SAMPLES["conllu"])

    def hash_with(value):
        sentences = tables.sentences.with_columns(new=pl.lit(value, pl.String))
        return content_of(replace(tables, sentences=sentences))

    assert hash_with(None) == content_of(tables) != hash_with("x")
