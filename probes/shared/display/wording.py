"""Sites and units as a figure's title names them."""

_UNITS = {
    "cls": "[CLS]",
    "mean": "the mean token",
    "last": "the last token",
    "end": "the input's end",
    "word": "the word",
    "subword": "each subword",
    "root": "the root word",
    "span": "the span's ends",
    "arc": "the word and its head",
    "mask": "the mask",
    "before": "the token before the word",
}
_SITES = {"ff": "the feed-forward output", "input": "the embedding", "logits": "the logits"}


def vectors_in_words(site: str, unit: str) -> str:
    """`the last token`, or `the feed-forward output at the root word`."""
    if site == "pooler":
        return "the pooler"
    place = _UNITS.get(unit, f"the {unit}")
    return place if site == "hidden" else f"{_SITES.get(site, site)} at {place}"
