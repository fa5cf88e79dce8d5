"""What `probe generate` prints."""

from textwrap import shorten

import polars as pl

from features.messages import counted, tell
from features.store.written import LOG_PROBABILITY
from probes.generation.generating import Generated
from probes.shared.display.tables import Table
from probes.shared.metrics import proportion
from probes.shared.result import Result

PROMPTS_SHOWN = 3
_LONGEST_CELL = 300


def report(generated: Generated) -> Result:
    result = Result({"correct": proportion("correct replies")})
    rows = generated.added.with_columns(generated.rows["group"])
    finding = f"The corpus {generated.corpus.name} has {counted(rows.height, 'row')} of replies."
    firsts = rows.filter(sample=1)
    shown = firsts.filter(pl.col("sentence_id").rank("dense") <= PROMPTS_SHOWN).with_columns(
        pl.col("prompt", "reply").map_elements(lambda text: shorten(text, _LONGEST_CELL), pl.String)
    )
    if generated.steering:
        _add_side_by_side(result, shown)
        _add_conditions(result, rows, generated.steering)
    else:
        columns = [name for name in ("prompt", "reply", "correct", LOG_PROBABILITY) if name in rows]
        result.add_table("replies", "The first replies", shown[columns])
        if "correct" in rows:
            result.add_mean("correct", rows["correct"], rows["group"].rank("dense"))
            finding += f" {result.in_words(result.row('correct'))} contain the answer."
    result.set_finding(finding)
    if cut := rows["cut_off"].sum():
        tell(
            f"{cut:,} of the {rows.height:,} replies were cut off, and are marked in the column "
            "cut_off. --max-new-tokens allows longer ones."
        )
    return result


def _add_side_by_side(result: Result, shown: pl.DataFrame) -> None:
    for number, rows in enumerate(shown.partition_by("sentence_id")):
        cells = rows.group_by("strength", maintain_order=True).agg(
            steered=pl.col("reply").first(), random=pl.col("reply").last()
        )
        cells = cells.with_columns(strength=pl.Series([f"{each:g}" for each in cells["strength"]]))
        result.tables[f"prompt_{number}"] = Table(rows["prompt"][0], cells)


def _add_conditions(result: Result, rows: pl.DataFrame, title: str) -> None:
    lines = []
    for (strength, direction), own in rows.group_by("strength", "direction", maintain_order=True):
        line = {"strength": f"{strength:g}", "direction": direction}
        line |= {"log-probability": own[LOG_PROBABILITY].mean(), "cut off": own["cut_off"].sum()}
        if "correct" in rows:
            place = {"strength": strength, "direction": direction}
            result.add_mean("correct", own["correct"], own["group"].rank("dense"), **place)
            line["correct (%)"] = result.with_interval(result.row("correct", **place))
        lines.append(line)
    note = "The random direction has the same length. Log-probabilities are the steered model's."
    result.add_table("conditions", title, pl.DataFrame(lines), note=note)
