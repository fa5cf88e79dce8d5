"""SNLI's distinct premises with their binary parses (Bowman et al. 2015)."""

from collections.abc import Iterator, Sequence

from features.corpora.decoding import CorpusFile
from features.corpora.readers.rows import BadRow, each_row, json_object, mostly, sentence_of
from features.corpora.records import Record, Sentence, Split
from features.corpora.trees import TreeError, parse_binary

_PARSE = "sentence1_binary_parse"


def fits(file: CorpusFile) -> bool:
    return mostly(file.head, lambda line: f'"{_PARSE}"' in line)


def read(files: Sequence[CorpusFile]) -> Iterator[Record]:
    seen: dict[str, Split | None] = {}

    def new_premise(file: CorpusFile, line: int, row: str) -> Sentence | None:
        text, parse = map(json_object(row).get, ("sentence1", _PARSE))
        if not (isinstance(text, str) and isinstance(parse, str)):
            raise BadRow("the premise or its parse is missing")
        text = " ".join(text.split())
        if text not in seen:
            sentence = _sentence(file, line, text, parse)
            seen[text] = file.split
            return sentence
        if seen[text] != file.split:
            raise BadRow("the premise was already read in another split", malformed=False)
        return None

    return each_row(files, new_premise)


def _sentence(file: CorpusFile, line: int, text: str, parse: str) -> Sentence:
    try:
        tree = parse_binary(parse)
    except TreeError as error:
        raise BadRow("the parse is not a well-formed tree") from error
    sentence = sentence_of(file, line, [form for form, _ in tree.words()])
    if _letters(sentence.text) != _letters(text):
        raise BadRow("the parse disagrees with its sentence")
    sentence.text, sentence.tree = text, str(tree)
    return sentence


def _letters(text: str) -> str:
    """What tokenising leaves alone: it moves spaces and rewrites quotes and dashes."""
    return "".join(filter(str.isalnum, text))
