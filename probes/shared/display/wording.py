"""Sites and units as a figure's title names them."""

_UNITS = {
    "cls": "[CLS]",
    "mean": "mean-token",
    "all": "mean-pooled",
    "last": "last-token",
    "end": "end-of-input",
    "subword": "token",
    "root": "root-word",
    "arc": "word-and-head",
    "before": "previous-token",
}
_SITES = {
    "hidden": "",
    "ff": "feed-forward ",
    "neuron": "neuron ",
    "head": "attention-head ",
    "input": "input ",
}


def vectors_in_words(site: str, unit: str) -> str:
    """`last-token vectors`, or `feed-forward root-word vectors`."""
    if site not in _SITES:
        return f"the {site}"
    return f"{_SITES[site]}{_UNITS.get(unit, unit)} vectors"
