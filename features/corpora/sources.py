"""Where the papers' corpora are published, under which licence, and how to check them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SourceFile:
    name: str
    urls: tuple[str, ...]  # tried in turn
    checksum: str | None = None  # "sha256:…" of the unpacked bytes, or a blob id as "git:…"
    confirmed: bool = True  # False: the checksum is a third party's copy's, so it only warns


@dataclass(frozen=True)
class Source:
    title: str
    licence: str
    citation: str
    files: tuple[SourceFile, ...]


def _on_github(*folders: str, kind: str, checksums: dict[str, str]) -> tuple[SourceFile, ...]:
    return tuple(
        SourceFile(
            name,
            tuple(f"https://raw.githubusercontent.com/{folder}/{name}" for folder in folders),
            f"{kind}:{value}",
        )
        for name, value in checksums.items()
    )


SOURCES = {
    "conll2000": Source(
        "CoNLL-2000 chunking, training data",
        "none stated; the text is the Wall Street Journal's",
        "Tjong Kim Sang and Buchholz (2000)",
        (
            SourceFile(
                "train.txt.gz",
                ("https://www.clips.uantwerpen.be/conll2000/chunking/train.txt.gz",),
                "sha256:82033cd7a72b209923a98007793e8f9de3abc1c8b79d646c50648eb949b87cea",
                confirmed=False,
            ),
        ),
    ),
    "linzen": Source(
        "Subject-verb agreement in Wikipedia, about 1.5 million sentences",
        "none known to us; the text is Wikipedia's",
        "Linzen, Dupoux and Goldberg (2016)",
        (
            SourceFile(
                "agr_50_mostcommon_10K.tsv.gz",
                (
                    "https://www.dropbox.com/s/5axdu3q9jkxzjy8/agr_50_mostcommon_10K.tsv.gz?dl=1",
                    # The author's own site, whose copy is reported dead.
                    "http://tallinzen.net/media/rnn_agreement/agr_50_mostcommon_10K.tsv.gz",
                ),
            ),
        ),
    ),
    "gulordava": Source(
        "7,489 of Linzen's agreement sentences, with up to four attractors",
        "CC BY-NC",
        "Linzen, Dupoux and Goldberg (2016); Gulordava et al. (2018)",
        _on_github(
            "facebookresearch/colorlessgreenRNNs/dbffbf0f2ef86c50bac204d7a2292862e1c6036f"
            "/data/linzen_testset",
            kind="sha256",
            checksums={
                "subj_agr_filtered.text": (
                    "618f7583d6cc3942b2127e5ffb61603e0fd8b031628d574b10b9bc2930452be4"
                ),
                "subj_agr_filtered.gold": (
                    "984be2eaf9f37812b1727ec165b2c9802fb71552684cc6a123daf96091118f5b"
                ),
            },
        ),
    ),
    "blimp": Source(
        "BLiMP: 67,000 minimal pairs of English",
        "CC BY 4.0",
        "Warstadt et al. (2020)",
        _on_github(
            "alexwarstadt/blimp/3e56b06fcabca9b30822fc66435fca6b1aa40bb1",
            kind="sha256",
            checksums={
                "BLiMP.zip": "172a1a714d72e72a89e8384dd531483f3d0f8a9aee3d33dccaf7992d8cecbb73"
            },
        ),
    ),
    "snli": Source(
        "The Stanford Natural Language Inference corpus 1.0",
        "CC BY-SA 4.0",
        "Bowman et al. (2015)",
        (SourceFile("snli_1.0.zip", ("https://nlp.stanford.edu/projects/snli/snli_1.0.zip",)),),
    ),
    "gum": Source(
        "UD English GUM, release 2.8",
        "CC BY-NC-SA 4.0",
        "Zeldes and the GUM annotators",
        _on_github(
            "UniversalDependencies/UD_English-GUM/r2.8",
            kind="sha256",
            checksums={
                "en_gum-ud-dev.conllu": (
                    "d2a0b2b48bcfe9784e525901696ca71bc442551cc1f3304ae7532d2d7da7e5ee"
                ),
                "en_gum-ud-test.conllu": (
                    "c2d28aa266b8b01efbe9da483d55f3c741d28fc1638c78526cb7314ef0ea6315"
                ),
                "en_gum-ud-train.conllu": (
                    "6fbb2dcb2dbd845a8efaa25b7cdeeab7c0a815f5f8722c69296c6140170888cf"
                ),
            },
        ),
    ),
    "senteval": Source(
        "SentEval's ten probing tasks",
        "see the LICENSE file of facebookresearch/SentEval on GitHub",
        "Conneau et al. (2018)",
        _on_github(
            "facebookresearch/SentEval/5d6dc117d1ac30357ddaeb7347fb5684e9b87015/data/probing",
            "UKPLab/conll2020-multilingual-sentence-probing"
            "/64b915938205f2f9b7a023b8f4d580974d1e4d31/data/probing/en",
            kind="git",
            checksums={
                "bigram_shift.txt": "1226c0467bd342c92132dd2fd26e54b7bd066bd7",
                "coordination_inversion.txt": "281888217fd1ed7faef2c63c5350d2ff1b8e64ce",
                "obj_number.txt": "c5a6f758f2293d0ed0774de327ff8199322d12ee",
                "odd_man_out.txt": "ca1ec154df17e366330c542b48bdca5cfa65bf1c",
                "past_present.txt": "d11394b28383bb1a8148670e33d39e5fcd326b16",
                "sentence_length.txt": "9799e50a7579b5b60294b708cedc063aea16f0be",
                "subj_number.txt": "dee5770953ad194ceafc68106bd9c071986c6d2a",
                "top_constituents.txt": "1d00fe9b16f71303af7f0471fa028077f742d8b0",
                "tree_depth.txt": "91567ad524de360c38105afc39d29fb7ef6b5eb8",
                "word_content.txt": "596d6fc7c624a989342f5aef2fa035d0d84f65b7",
            },
        ),
    ),
}
