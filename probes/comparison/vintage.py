"""How the text was fed in runs of layerprobe 0.1, which had no option for that."""

from collections.abc import Sequence

from features.query.labels import SUPERSEDED, ModelLabels
from features.store.layout import Store
from features.store.runs import RunRecord
from features.store.sets import stored_sets


def feeds_of_old_runs(store: Store, records: Sequence[RunRecord]) -> dict[str, str]:
    """By run id: `superseded`, `word by word`, or the feed that its vectors were found to equal."""
    old = [record for record in records if "feed" not in record.options]
    if not old:
        return {}
    labels = ModelLabels(store)
    served = [(each, name) for each in stored_sets(store) for name, _ in each.corpora()]
    named = labels.of_sets([(each.manifest, name) for each, name in served])
    feeds = {}
    for record in old:
        read = [
            (each.manifest, label)
            for (each, corpus), label in zip(served, named, strict=True)
            if each.id in record.feature_sets and corpus == record.corpus
        ]
        if read and not any(manifest.is_word_by_word for manifest, _ in read):
            feeds[record.run_id] = str(read[0][0].feed)
        elif any(label.endswith(f"({SUPERSEDED})") for _, label in read):
            feeds[record.run_id] = SUPERSEDED
        else:  # its sets may have been deleted since
            feeds[record.run_id] = labels.earlier_feed(record.model, record.revision)
    return feeds
