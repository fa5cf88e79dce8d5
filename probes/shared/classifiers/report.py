"""The table of the controls that a classifying probe was asked for."""

import polars as pl

from probes.shared.result import Result

_OF_THE_CODE = {"codelength": "{:,.0f}", "compression": "{:.2f}"}
_DIFFERENCES = ("selectivity", "gain")
_NOTES = {
    "accuracy": "Accuracies in per cent.",
    **dict.fromkeys(_DIFFERENCES, "Differences have paired 95% intervals."),
    "codelength": "Codelength in bits.",
}


def add_controls_table(result: Result, printed: bool = True) -> None:
    """A row per layer (and task), over all tested examples. Without controls, nothing."""
    score = "accuracy" if result.metrics("r2").is_empty() else "r2"
    names = (score, f"control_{score}", f"untrained_{score}", *_DIFFERENCES, *_OF_THE_CODE)
    rows = result.metrics(*names)
    if rows["metric"].n_unique() == 1:
        return
    if "attractors" in rows:
        rows = rows.filter(pl.col("attractors").is_null())
    if "test_corpus" in rows and rows["test_corpus"].drop_nulls().n_unique() == 1:
        rows = rows.drop("test_corpus")
    keys = [name for name in ("task", "test_corpus", "layer") if name in rows]
    lines: dict[tuple[object, ...], dict[str, object]] = {}
    for row in rows.iter_rows(named=True):
        metric, value = row["metric"], row["value"]
        if metric in _OF_THE_CODE:
            cell = _OF_THE_CODE[metric].format(value)
        else:
            cell = result.with_interval(row) if metric in _DIFFERENCES else result.cell(row)
        place = {key: row[key] for key in keys}
        lines.setdefault(tuple(place.values()), place)[metric.removesuffix(f"_{score}")] = cell
    cells = pl.DataFrame(list(lines.values()))
    result.add_table("controls", "Controls", cells, note=_note(result, cells), printed=printed)


def _note(result: Result, cells: pl.DataFrame) -> str:
    notes = [note for column, note in _NOTES.items() if column in cells]
    if (prior := result.metrics("prior_compression")).height == 1:
        notes.append(f"Knowing only the labels' frequencies compresses by {prior['value'][0]:.2f}.")
    return " ".join(dict.fromkeys(notes))
