"""What a workspace holds, as tables for `probe data` and `probe features`."""

from dataclasses import asdict
from pathlib import Path

import polars as pl

from features import Corpus
from features.corpora.splits import made_splits
from features.messages import counted, ranges, readable_size
from features.query.queries import run_query
from features.store.corpus import SAMPLE
from features.store.corpus_versions import corpus_entries
from features.store.layout import Store
from features.store.sets import FeatureSet
from probes.shared.display.tables import Table


def corpora_table(store: Store) -> Table:
    entries = corpus_entries(store)
    rows: list[tuple[str, str, str, int | None, str]] = []
    for entry in entries.values():
        corpus = Corpus(entry.name, entry.folder(store))
        sentences, source = corpus.originals("sentence_id").height, ", ".join(entry.paths)
        rows.append((entry.name, corpus.format, f"{sentences:,}", len(corpus.tasks), source or "–"))
    if SAMPLE not in entries:
        rows.append((SAMPLE, SAMPLE, "–", None, "built in, made on first use"))
    columns = ["corpus", "format", "sentences", "tasks", "from"]
    note = "The sample is synthetic. Add real corpora with `probe data add` or `probe data fetch`."
    return Table("Corpora", pl.DataFrame(rows, columns, orient="row"), note)


def corpus_tables(corpus: Corpus) -> list[Table]:
    sentences = corpus.originals("split", "length", has_tree=pl.col("tree").is_not_null())
    words = corpus.scan("words").drop("sentence_id", "word_id", "form", "char_start", "char_end")
    annotated = [column.name for column in words.count().collect(engine="streaming") if column[0]]
    if sentences["has_tree"].any():
        annotated.append("tree")
    splits = sentences.group_by("split").len().sort("split").rows()
    facts = {
        "format": corpus.format,
        "hash": corpus.hash,
        "sentences": f"{sentences.height:,} ({', '.join(f'{s} {n:,}' for s, n in splits)})",
        "words": f"{sentences['length'].sum():,}",
        "annotation": ", ".join(annotated) or "none",
        "first sentence": corpus.scan("sentences").select("text").head(1).collect().item(),
    }
    if corpus.layout:
        facts["columns"] = "; ".join(
            f"{role}: {name}" for role, name in corpus.layout.roles.items()
        )
    tables = [Table(f"Corpus {corpus.name}", _facts(facts), " ".join(corpus.notes()))]
    if corpus.tasks:
        examples = corpus.scan("examples").select("task", "label", "split").collect()
        tasks = examples.group_by("task", maintain_order=True).agg(
            examples=pl.len(),
            labels=pl.col("label").n_unique(),
            **{split: (pl.col("split") == split).sum() for split in ("train", "dev", "test")},
        )
        moved = "A run may move examples between these splits, to keep related ones together."
        tables.append(Table("Tasks", tasks, moved if made_splits(corpus.published_splits) else ""))
    left_out = corpus.left_out.group_by("task", "malformed", "reason", maintain_order=True).agg(
        rows=pl.len(), first=pl.format("{}:{}", "source", "line").first()
    )
    if not left_out.is_empty():
        tables.append(Table("Left out", left_out, "Every such row is in the SQL view left_out."))
    return tables


def feature_sets_table(store: Store) -> Table:
    sets = run_query(store, "select * from feature_sets order by model, corpus, site, unit")
    rows = [
        {
            "feature_set": row["feature_set"],
            **{name: row[name] for name in ("model", "corpus", "site")},
            "unit": row["unit"] + (" (as published)" if row["variant"] == "as-published" else ""),
            "layers": ranges(row["layers"]),
            "rows": f"{row['rows']:,}",
            "size": readable_size(row["bytes"]),
        }
        for row in sets.iter_rows(named=True)
    ]
    note = "" if rows else "None yet. Run `probe features build`."
    if damaged := sets["damaged_shards"].sum():
        note = f"{counted(int(damaged), 'shard')} damaged: run `probe features verify --repair`."
    return Table("Feature sets", pl.DataFrame(rows), note)


def feature_set_table(feature_set: FeatureSet) -> Table:
    by_layer = feature_set.shards()
    shards = [shard for own in by_layer.values() for shard in own.values()]
    facts = {
        "model": feature_set.manifest.model,
        "corpus": f"{feature_set.corpus} ({feature_set.corpus_hash[:8]})",
        "feed": feature_set.manifest.spacing,
        **asdict(feature_set.recipe),
        "layers": ranges([layer for layer in by_layer if layer is not None]),
        "shards": len(shards),
        "size": readable_size(sum(Path(shard.path).stat().st_size for shard in shards)),
        "folder": feature_set.pool.folder,
    }
    return Table(f"Feature set {feature_set.id}", _facts(facts))


def _facts(facts: dict[str, object]) -> pl.DataFrame:
    values = [None if value is None else str(value) for value in facts.values()]
    return pl.DataFrame({"fact": list(facts), "value": values})
