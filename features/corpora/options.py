"""How to read a corpus, where detection is not enough."""

from dataclasses import asdict, dataclass

from features.options import Options, option


@dataclass(frozen=True)
class ReadOptions(Options):
    """Each field is a flag of the same name; the `_column` ones are for tables of labels."""

    corpus_format: str | None = option(None, "The format, where it is not detected rightly.")
    encoding: str | None = option(None, "Default: UTF-8, UTF-16 or Windows-1252, as detected.")
    strict: bool = option(False, "Refuse a corpus that has a malformed row.")
    text_column: str | None = option(
        None, "In a table, the text: a name, or a number from 1. Default: text."
    )
    label_column: str | None = option(None, "In a table, the label. Default: label.")
    split_column: str | None = option(None, "In a table, the split. Default: split, if there.")
    target_column: str | None = option(None, "In a table, the labelled word or its position.")
    pair_column: str | None = option(None, "In a table, a second text.")
    group_column: str | None = option(None, "In a table, what must stay within one split.")
    good_column: str | None = option(None, "In a table of pairs, the good one. Default: good.")
    bad_column: str | None = option(None, "In a table of pairs, the bad one. Default: bad.")
    header: bool | None = option(None, "Whether a table's first row names its columns.")
    quoting: bool | None = option(
        None, "Whether a table's quotation marks enclose cells. Default: as its rows show."
    )

    def named_columns(self) -> dict[str, str]:
        """The column that was named for each role, such as `{"label": "stars"}`."""
        return {
            field.removesuffix("_column"): name
            for field, name in asdict(self).items()
            if field.endswith("_column") and name is not None
        }
