"""A dataset from a user's SQL query over the workspace's views."""

import polars as pl

from features import Corpus, UserError
from features.corpora.decoding import split_named
from features.corpora.label_values import missing_among
from features.messages import counted
from features.query.catalogue import connect
from features.query.queries import choose_query
from features.study import Study
from probes.shared.folds import tell_made_splits
from probes.shared.labels.dataset import Dataset, places_of

NAME = "query"
_OPTIONAL = ("word_id", "second_word_id", "split", "group", "corpus")
_TYPES = pl.Schema(
    {
        "sentence_id": int,
        "word_id": pl.Int32,
        "second_word_id": pl.Int32,
        "label": str,
        "split": str,
        "group": str,
    }
)


def query_dataset(
    study: Study, source: str | None, query: str, group: str | None
) -> tuple[Dataset, str | None]:
    """The labels that a query, or a .sql file, gives to a corpus (None: the study's).

    Also `group`, unless it is one of the query's columns, and so is in the dataset already.
    """
    corpus = study.open_corpus(source)  # first, so that the views hold it
    text = choose_query(None, query) if query.lower().endswith(".sql") else query
    found = study.sql(text).rename(str.lower)
    if absent := [name for name in ("sentence_id", "label") if name not in found]:
        raise UserError(
            f"--query returns no column {absent[0]}; its columns: {', '.join(found.columns)}. "
            f"It needs sentence_id and label (… as label), and may add {', '.join(_OPTIONAL)}."
        )
    # Every corpus numbers its sentences from 1, so another's ids would pass for this one's.
    if "corpus" in found:
        found = _rows_of(study, found, corpus.name)
    elif source is None:
        found = _run_within(study, text, corpus.name)
    else:
        raise UserError("With --test-corpus, --query must also return the column corpus.")
    if unknown := sorted(set(found.columns) - {*_TYPES, "corpus", (group or "").lower()}):
        study.tell(
            f"These columns of --query are ignored: {', '.join(unknown)}. Beside sentence_id and "
            f"label, it reads {', '.join(_OPTIONAL)}."
        )
    if group and group.lower() in found:
        found, group = found.with_columns(group=pl.col(group.lower())), None
    rows = _placed(study, _typed(study, found), corpus)
    return Dataset(NAME, corpus, rows, source="query", has_own_splits="split" in found), group


def _rows_of(study: Study, found: pl.DataFrame, corpus: str) -> pl.DataFrame:
    ours = found.filter(pl.col("corpus").cast(pl.String) == corpus)
    if ours.height < found.height:
        names = ", ".join(found["corpus"].drop_nulls().cast(pl.String).unique().sort())
        if ours.is_empty():
            raise UserError(
                f"--query returns no row of the corpus {corpus}, only of {names}. "
                "Choose that one with --corpus."
            )
        study.tell(
            f"Using the query's {counted(ours.height, 'row')} of the corpus {corpus}.", detail=True
        )
    return ours


def _run_within(study: Study, query: str, corpus: str) -> pl.DataFrame:
    """The query's rows, where the views hold nothing of any other corpus."""
    stored = study.sql("select distinct corpus from sentences order by 1")["corpus"]
    if others := [name for name in stored if name != corpus and f"'{name}'" in query]:
        raise UserError(
            f"--query names the corpus {others[0]}, and --corpus is {corpus}. "
            f"Give --corpus {others[0]}, or let the query return the column corpus."
        )
    with connect(study.store, query) as connection:
        views = connection.sql("""
            select table_name from information_schema.columns
            where table_schema = 'main' and column_name = 'corpus'""").fetchall()
    narrowed = ", ".join(
        f'"{view}" as (from main."{view}" where corpus = $text${corpus}$text$)' for (view,) in views
    )
    found = study.sql(f"with {narrowed} from query($text${query}$text$)" if views else query)
    if found.is_empty():
        raise UserError(
            f"--query returns no row of the corpus {corpus}. If it is about another, choose that "
            "one with --corpus."
        )
    return found.rename(str.lower)


def _typed(study: Study, found: pl.DataFrame) -> pl.DataFrame:
    found = found.drop(
        c for c in ("word_id", "second_word_id") if c in found and not found[c].count()
    )
    if "second_word_id" in found and "word_id" not in found:
        raise UserError("--query returns second_word_id, so it needs word_id too.")
    if found["label"].dtype == pl.String:
        missing = missing_among(found["label"].drop_nulls().unique().to_list())
        found = found.with_columns(pl.when(~pl.col("label").is_in(missing)).then("label"))
    labelled = found.drop_nulls("label")
    if labelled.is_empty():
        raise UserError("--query returns no row with a label. Try it with `probe sql`.")
    if labelled.height < found.height:
        study.tell(f"Left out: {counted(found.height - labelled.height, 'row')} with a null label.")
    columns = []
    for column in (labelled[name] for name in _TYPES if name in labelled):
        try:
            columns.append(column.cast(_TYPES[column.name]))
        except pl.exceptions.PolarsError as error:
            raise UserError(
                f"--query returns {column.name} as {column.dtype}; it must be "
                f"{'a whole number' if column.name.endswith('_id') else 'text or a number'}."
            ) from error
        if column.null_count():
            raise UserError(
                f"--query returns {counted(column.null_count(), 'row')} whose {column.name} is "
                "null. Give every row one, or leave the column out."
            )
    return pl.DataFrame(columns)


def _placed(study: Study, found: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    keys = [name for name in ("sentence_id", "word_id", "second_word_id") if name in found]

    def first_of(rows: pl.DataFrame) -> str:
        return ", ".join(f"{key} {rows[key][0]}" for key in keys)

    if not (repeated := found.filter(found[keys].is_duplicated())).is_empty():
        raise UserError(
            f"--query returns duplicates: {counted(repeated.height, 'row')} share their "
            f"{' and '.join(keys)} (the first: {first_of(repeated)}). Return one row for each; "
            "to label words add word_id, and to tell corpora apart add corpus."
        )
    perturbed = corpus.sentences.drop_nulls("origin_id")
    if (kept := found.join(perturbed, on="sentence_id", how="anti")).height < found.height:
        study.tell(
            f"Left out: {counted(found.height - kept.height, 'row')} of perturbed sentences, "
            "which only their own task reads.",
            detail=True,
        )
        found = kept
    facts = ["sentence_id", "word_id", "text", "sort_key", *([] if "split" in found else ["split"])]
    rows = found.join(places_of(corpus, words="word_id" in found)[facts], on=keys[:2]).sort(keys)
    if "second_word_id" in found:
        seconds = corpus.words.select("sentence_id", second_word_id="word_id")
        rows = rows.join(seconds, on=seconds.columns, how="semi", maintain_order="left")
    if not (strays := found.join(rows, on=keys, how="anti")).is_empty():
        raise UserError(
            f"--query returns {counted(strays.height, 'row')} that the corpus {corpus.name} lacks "
            f"(the first: {first_of(strays)}). Words count from 1, so a root's head (0) is not a "
            "word. If the rows are another corpus's, return corpus too."
        )
    if "split" in found:
        names = {name: split_named(name) for name in found["split"].unique()}
        if unknown := [name for name, split in names.items() if split is None]:
            raise UserError(f"--query's split takes train, dev or test; got {min(unknown)!r}.")
        rows = rows.with_columns(pl.col("split").replace_strict(names))
    else:
        tell_made_splits(study, corpus)
    return rows.with_columns(task=pl.lit(NAME))
