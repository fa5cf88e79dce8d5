"""What holds for every format: one corpus however it was saved, and bad input refused by name."""

import bz2
import gzip
import io
import lzma
import random
import zipfile
from pathlib import Path

import pytest

from features.corpora import decoding, unpacking
from features.corpora.formats import FORMATS
from features.corpora.options import ReadOptions
from features.corpora.reading import corpus_files, read_corpus
from features.corpora.tables import SCHEMAS
from features.errors import UserError
from tests.features.corpora.format_samples import (
    SAMPLES,
    content,
    covered,
    forms,
    notes,
    read,
    write,
)

LAYOUTS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "blank lines around": lambda text: f"\n \n{text}\n\t\n\n",
    "blank lines doubled": lambda text: text.replace("\n\n", "\n\n\n"),
    "trailing spaces": lambda text: text.replace("\n", " \n"),
    "no final newline": lambda text: text.rstrip("\n"),
}
# No reader sees these: they end where bytes become lines.
ENCODINGS = {
    "CR": lambda text: text.replace("\n", "\r"),
    "CRLF twice": lambda text: text.replace("\n", "\r\r\n"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 LE unmarked": lambda text: text.encode("utf-16-le"),
    "UTF-16 BE unmarked": lambda text: text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "DOS end of file": lambda text: text + "\x1a",
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "gzip of UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
}
every_format = pytest.mark.parametrize("format", FORMATS)


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return packed.getvalue()


@every_format
def test_the_format_is_detected_and_the_tables_have_their_schemas(format, tmp_path):
    tables = read(tmp_path, SAMPLES[format], strict=True)
    assert tables.format == format
    assert "café" in " ".join(forms(tables)[0] + forms(tables)[-2])
    assert tables.sentences["length"].to_list() == [len(words) for words in forms(tables)]
    for name, schema in SCHEMAS.items():
        assert getattr(tables, name).schema == schema
    assert content(read(tmp_path, {}, corpus_format=format)) == content(tables)


@every_format
def test_every_spelling_gives_the_same_corpus(format, tmp_path):
    expected = content(read(tmp_path / "plain", SAMPLES[format]))
    spellings = LAYOUTS | ENCODINGS if format in ("table", "conllu") else LAYOUTS
    for spelling, respell in spellings.items():
        files = {name: respell(text) for name, text in SAMPLES[format].items()}
        tables = read(tmp_path / spelling, files)
        assert content(tables) == expected, spelling
        assert ("Windows-1252" in notes(tables)) == (spelling == "Windows-1252")


@every_format
def test_archives_give_the_same_corpus_and_are_not_extracted(format, tmp_path):
    files = SAMPLES[format]
    expected = content(read(tmp_path / "plain", files))
    packed = {f"{name}.gz": gzip.compress(text.encode()) for name, text in files.items()}
    clutter = {"README.md": "Hello.", "__MACOSX/._x": b"\0", ".hidden/x.txt": "x", "LICENSE": "No."}
    assert content(read(tmp_path / "gz", packed | clutter)) == expected
    assert content(read(tmp_path / "zip", {"all.zip": zipped(packed | clutter)})) == expected
    assert [path.name for path in (tmp_path / "zip").rglob("*")] == ["all.zip"]


@every_format
def test_any_bytes_give_a_corpus_or_our_own_error(format, tmp_path):
    chance = random.Random(format)
    pieces = [*'\t\n\r ()"#,;_-09{}[]\\', "\0", "²", "\u2028", "\\ud800", "9" * 30, "<eos>"]
    outcomes = set()
    for turn in range(24):
        files = {name: text.encode() for name, text in SAMPLES[format].items()}
        name = chance.choice(list(files))
        if turn % 8 == 0:
            files[name] = gzip.compress(files[name], mtime=0) if turn % 16 else zipped(files)
        for _ in range(chance.choice([1, 2, 8])):
            at = chance.randrange(len(files[name]) + 1)
            piece = chance.choice(pieces).encode() if chance.random() < 0.9 else chance.randbytes(2)
            files[name] = files[name][:at] + piece + files[name][at + chance.choice([0, 1, 9]) :]
        try:
            tables = read(tmp_path, files, corpus_format=chance.choice([None, format]))
        except UserError:
            outcomes.add("refused")
            continue
        outcomes.add("read")
        targets = tables.examples.join(tables.sentences, on="sentence_id").drop_nulls("word_id")
        assert targets["word_id"].is_between(1, targets["length"]).all()
    assert outcomes == {"read", "refused"}


def test_lines_break_only_at_cr_and_lf(tmp_path):
    tables = read(tmp_path, {"a.txt": "one\u2028two\x0cthree\x85four\nfive\n"})
    assert forms(tables) == [["one", "two", "three", "four"], ["five"]]
    assert tables.sentences["line"].to_list() == [1, 2]


def test_an_encoding_can_be_named(tmp_path):
    tables = read(tmp_path, {"a.txt": "Łódź śpi\n".encode("latin2")}, encoding="latin2")
    assert forms(tables) == [["Łódź", "śpi"]]
    marked = read(tmp_path, {"a.txt": "Łódź\n".encode("utf-8-sig")}, encoding="latin2")
    assert forms(marked) == [["Łódź"]]


@pytest.mark.parametrize("text", ["_b,_", "á b🙂\u200b.", "1 ° ± ½", "\x1b[31mred\x07", "Ã© Ã¨"])
def test_utf_8_is_never_taken_for_another_encoding(text, tmp_path):
    tables = read(tmp_path, {"a.txt": text + "\n"}, corpus_format="text")
    assert tables.sentences["text"].to_list() == [text]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_the_encoding_is_told_wherever_the_first_accent_stands(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "_SAMPLE_BYTES", 64)
    for padding in (124, 125):  # the second block ends inside the "é", or before it
        text = ("an owl " * 20)[:padding] + "caf" + "é is shut, and the bar is not"
        tables = read(tmp_path, {"a.txt": text.encode(encoding)})
        assert tables.sentences["text"].to_list() == [text]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.txt": "A café in town\n".encode() + b"The caf\xe9 is shut\n"}, {}, "line 1 is UTF-8"),
        ({"a.txt": "é\n".encode() + b"ok\n" * 30_000 + b"\xe9"}, {}, "line 30002 is not utf-8"),
        ({"a.csv": "text\nКошка спит на окне\n".encode("cp1251")}, {}, "give its --encoding"),
        ({"a.txt": "猫が鳥を見た。\n".encode("shift_jis")}, {}, "give its --encoding"),
        ({"a.txt": b"One stray zero byte is no sign of UTF-16\0\n"}, {}, "line 1 has a zero byte"),
        ({"a.txt": b"ok\n\x81\n"}, {}, "give its --encoding"),
        ({"a.txt": b"ok\n\xe9\n"}, {"encoding": "utf-8"}, "line 2 is not utf-8"),
        ({"a.txt": "ok"}, {"encoding": "rot13"}, "--encoding takes.*'rot13'"),
        ({"a.txt": "ok"}, {"corpus_format": "xml"}, "one of blimp, conll2000.*got 'xml'"),
        ({"a.txt": "\n\n"}, {}, "no text in"),
        ({"a.png": b"\x89PNG\r\n\x1a\n\0\0\0"}, {}, r"a\.png.* not .*text"),
        ({"a.gz": gzip.compress(b"one two\n" * 99)[:-9]}, {}, "a.gz cannot be read.*cut short"),
        ({"a.zip": zipped({"a.txt": "one"})[:-9]}, {}, "a.zip cannot be read: .*not a zip"),
        ({"a.txt": "<!DOCTYPE html>\n<p>Not found"}, {}, "not clear.*--corpus-format"),
        ({"a.txt": "Owls hunt .\tyes\nIt hums\tno\tx\n"}, {}, "not clear.*--corpus-format"),
        ({"a.jsonl": '[\n {\n  "text": "x"},'}, {}, "one JSON array: .*line 3"),
        (SAMPLES["text"] | SAMPLES["trees"], {}, r"notes\.txt is text; .*own\.ptb is trees"),
        (SAMPLES["trees"], {"label_column": "x"}, "--label-column is for tables"),
        (SAMPLES["text"], {"corpus_format": "conllu"}, "no usable sentence.*notes.txt, line 1"),
        (
            {"a.tsv": "0\tit is\tit ***mask***\tis\tare\nx\ny\n"},
            {"corpus_format": "goldberg"},
            "mostly malformed rows. The first: a.tsv, line 2",
        ),
    ],
)
def test_bad_input_is_refused_by_name(files, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, files, **options)


def test_a_malformed_row_is_kept_in_a_table_or_refused_when_strict(tmp_path):
    files = {"lgd.tsv": SAMPLES["goldberg"]["lgd.tsv"] + "\nnonsense\n"}
    assert read(tmp_path, files).left_out.rows() == [
        ("agreement", True, "not five tab-separated fields", "lgd.tsv", 5, "nonsense")
    ]
    with pytest.raises(UserError, match=r"1 malformed row:\n  lgd.tsv, line 5: not five"):
        read(tmp_path, files, strict=True)


def test_limits(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="line 2: longer than the limit of 1,000,000"):
        read(tmp_path / "line", {"a.txt": "ok\n" + "x" * (decoding.MAX_LINE + 1)})
    monkeypatch.setattr(decoding, "MAX_SENTENCE_LINES", 50)
    with pytest.raises(UserError, match="line 1: a sentence runs over more than 50 lines"):
        read(tmp_path / "block", {"a.txt": "owls NNS B-NP\n" * 51})
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED", 1000)
    bomb = b"a\n" * 2_000_000
    for name, packed in {"a.gz": gzip.compress(bomb), "a.zip": zipped({"a": bomb})}.items():
        with pytest.raises(UserError, match=f"{name} unpacks to more than"):
            read(tmp_path / name, {name: packed})


def test_an_archive_member_gives_no_path(tmp_path):
    tables = read(tmp_path, {"a.zip": zipped({"/etc/up.txt": "Owls hunt.\n"})})
    assert tables.sentences["source"].to_list() == ["up.txt"]


def test_corpus_files(tmp_path):
    write(tmp_path, SAMPLES["gulordava"] | {"README.txt": "", ".git/x": "", "deep/b.txt": ""})
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    pair = [tmp_path / "verbs.gold", tmp_path / "verbs.text"]
    assert corpus_files([tmp_path]) == [tmp_path / "deep" / "b.txt", *pair]
    assert corpus_files(pair[:1]) == corpus_files(pair[1:]) == corpus_files(pair) == pair
    assert corpus_files([tmp_path / "README.txt"]) == [tmp_path / "README.txt"]
    with pytest.raises(UserError, match="nowhere does not exist"):
        corpus_files([tmp_path / "nowhere"])


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("te_mtg-ud-train.conllu.gz", "train"),
        ("tr_imst.conllu", None),
        ("va.txt", "dev"),
        ("Valid.csv", "dev"),
        ("eng.testb", "test"),
        ("contest.txt", None),
    ],
)
def test_a_file_name_gives_the_split(name, split):
    assert decoding.CorpusFile(unpacking.Member(Path(name)), ReadOptions()).split == split


DATA = Path(__file__).resolve().parents[4] / "shared" / "data"


@pytest.mark.slow
@pytest.mark.real_data
@pytest.mark.parametrize(
    ("path", "sentences", "malformed"),
    [
        ("agreement/subj_agr_filtered.text", 7489 - 8, [753, 2679, 4101, 6589]),
        ("agreement/lgd_sample.tsv", 2000 - 2, []),
        ("blimp", 2000, []),
        ("snli/snli_1.0_dev.jsonl.gz", 3319, []),
        ("ewt", 2001, []),
        ("xprobe-en/tree_depth", 10_000, []),
    ],
)
def test_real_corpora(path, sentences, malformed):
    tables = read_corpus([DATA / path])
    assert tables.sentences["origin_id"].null_count() == sentences
    assert tables.left_out.filter("malformed")["line"].to_list() == malformed
    assert covered(tables) == tables.words["form"].to_list()


@pytest.mark.parametrize("format", ["conllu", "gulordava", "goldberg", "text"])
@pytest.mark.parametrize("packing", ["gz", "zip"])
def test_a_download_beside_what_was_unpacked_from_it_counts_once(tmp_path, format, packing):
    alone = read(tmp_path, SAMPLES[format])
    for name in SAMPLES[format]:
        if packing == "gz":
            (tmp_path / f"{name}.gz").write_bytes(gzip.compress((tmp_path / name).read_bytes()))
        else:
            with zipfile.ZipFile(tmp_path / "download.zip", "a") as archive:
                archive.write(tmp_path / name, name)
    both = read_corpus([tmp_path])

    assert content(both) == content(alone)
    assert "as a copy" in notes(both)


def test_data_is_not_taken_for_a_citation_or_licence(tmp_path):
    data = ["citation_intent/a.txt", "citation_intent.txt", "license_train.txt"]
    write(tmp_path, dict.fromkeys([*data, "CITATION.cff", "LICENSE-MIT", "README_en.md"], ""))

    assert set(corpus_files([tmp_path])) == {tmp_path / name for name in data}
