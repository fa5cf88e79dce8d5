"""A few sentences in every format: {format: {file name: text}}."""

import json

from features.corpora.options import ReadOptions
from features.corpora.reading import read_corpus

LINZEN_HEADER = (
    "sentence\torig_sentence\tpos_sentence\tsubj\tverb\tsubj_pos\thas_rel\thas_nsubj\tverb_pos\t"
    "subj_index\tverb_index\tn_intervening\tlast_intervening\tn_diff_intervening\tdistance\t"
    "max_depth\tall_nouns\tnouns_up_to_verb\n"
)


def linzen_row(text, verb, tag, subject, index, intervening=0, attractors=0):
    cells = ["NN", text, "NN", "NN", verb, "NN", False, False, tag, subject, index, intervening]
    cells += ["na", attractors, index - subject, 0, "", "x"]
    return "\t".join(map(str, cells)) + "\n"


def blimp_row(good, bad, **others):
    term = {"linguistics_term": "subject_verb_agreement"}
    return {"sentence_good": good, "sentence_bad": bad} | term | others


def json_lines(*rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def conllu_rows(*rows):
    """Rows of "id form upos head relation"."""
    cells = [row.split() for row in rows]
    return "".join(f"{i}\t{f}\t_\t{u}\t_\t_\t{h}\t{r}\t_\t_\n" for i, f, u, h, r in cells) + "\n"


SAMPLES = {
    "linzen": {
        "agr.tsv": LINZEN_HEADER
        + linzen_row("the café near the docks closes early", "closes", "VBZ", 2, 6, 1, 1)
        + linzen_row('"the "" rules "" of a club vary"', "VBP", "VBP", 3, 8, 2, 1)
        + linzen_row("owls hunt", "hunt", "VBP", 1, 2)
    },
    "goldberg": {
        "lgd.tsv": "1\tthe café by docks is shut\tthe café by docks ***mask*** shut\tis\tare\n"
        "0\towls hunt at night .\towls ***mask*** at night .\thunt\thunts\n"
        '0\tthe " rules " vary\tthe " rules " ***mask***\tvary\tvaries\n'
    },
    "gulordava": {
        "verbs.text": "the café by the docks is shut . <eos>\nowls hunt . <eos>\nit passes <eos>\n",
        "verbs.gold": "5\tis\tare\t1\n1\thunt\thunts\t0\n1\tpasses\tpass\t0\n",
    },
    "blimp": {
        "pairs.jsonl": json_lines(
            blimp_row("That café isn't open.", "That café aren't open."),
            blimp_row("The owls fly.", "The owl fly.", two_prefix_prefix_good="The owls"),
        )
    },
    "conllu": {
        "xx_own-ud-dev.conllu": "# newdoc id = GUM_news_owls\n# text = The café's shut\n"
        + conllu_rows(
            "1 The DET 2 det",
            "2-3 café's _ _ _",
            "2 café NOUN 4 nsubj",
            "3 's AUX 4 cop",
            "4 shut ADJ 0 root",
            "4.1 gone _ _ _",
        )
        + conllu_rows("1 Owls NOUN 2 nsubj", "2 hunt VERB 0 root")
    },
    "conll2000": {
        "train.txt": "The DT B-NP\ncafé NN I-NP\ncosts VBZ B-VP\n# # B-NP\n1\\/2 CD I-NP\n\n"
        "-LRB- ( O\nOwls NNS B-NP\nhunt VBP B-VP\n-RRB- ) O\n"
    },
    "trees": {
        "own.ptb": "(ROOT\n  (S\n    (NP-SBJ (DT The) (NN café))\n    (VP (VBZ shuts))))\n\n"
        "( (S (NP (-NONE- *)) (VP (VB Go) (-RRB- -RRB-))) )\n"
        "(ROOT\n  (NP (NNS Owls)))\n"
    },
    "snli": {
        "snli_1.0_dev.jsonl": json_lines(
            *[
                {
                    "sentence1": "A café shuts.",
                    "sentence1_binary_parse": "( ( A café ) ( shuts . ) )",
                }
            ]
            * 2,
            {"sentence1": "Owls (two)", "sentence1_binary_parse": "( Owls ( -LRB- two -RRB- ) )"},
        )
    },
    "senteval": {
        "past_present.txt": 'tr\tPAST\t" The café shut .\ntr\tPRES\tOwls hunt . "\n'
        "va\tPRES\thums\tIt hums .\nte\tPAST\tWe left .\n"
    },
    "xprobe": {
        "subj_number/va.txt": '" The café shut .\tSing\nOwls hunt . "\tPlur\n',
        "subj_number/te.txt": "It hums .\tSing\nWe left .\tPlur\n",
    },
    "text": {"notes.txt": "The café shut, at last.\nOwls  hunt – €5 a night!\n(So it goes.)\n"},
    "table": {
        "reviews.csv": 'text,label,split\n"The café, alas, shut.",NA,train\n'
        '"Owls ""hunt""",007,dev\nIt hums; we left,None,test\nFine,NA,train\n'
    },
}


def write(folder, files):
    """Save {name: text or bytes} under `folder`, and give the folder."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def read(folder, files, **options):
    return read_corpus([write(folder, files)], ReadOptions(**options))


def content(tables):
    """All that must not depend on how a corpus was saved."""
    sentences = tables.sentences.drop("source", "line")
    frames = (sentences, tables.words, tables.examples, tables.left_out.select("reason"))
    return tables.format, tables.published_splits, [frame.rows() for frame in frames]


def forms(tables):
    return tables.words.group_by("sentence_id", maintain_order=True).agg("form")["form"].to_list()


def texts(tables):
    return tables.sentences["text"].to_list()


def covered(tables):
    """The characters that each word's offsets name."""
    text = dict(tables.sentences["sentence_id", "text"].rows())
    places = tables.words["sentence_id", "char_start", "char_end"].rows()
    return [text[sentence_id][start:end] for sentence_id, start, end in places]


def problems(tables):
    return tables.left_out.select("line", "malformed", "reason").rows()


def notes(tables, task=None):
    return " ".join(note.text for note in tables.notes if note.task == task)
