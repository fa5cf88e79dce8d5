"""Which models a fitted probe may read."""

from features import UserError
from features.study import Study
from probes.shared.classifiers.fitted import Fitted


def check_model(study: Study, fitted: Fitted) -> None:
    """Other weights are read only if the user named them, and they have the same architecture."""
    model, reads = study.model, fitted.reads
    if model.revision == reads["revision"]:
        return
    told = (
        f"The probe was fitted on {reads['model']} (revision {reads['revision'][:8]}), and "
        f"{model.name} has other weights ({model.revision[:8]})."
    )
    if model.name == reads["model"]:
        raise UserError(f"{told} Give --model the earlier weights, or these under another path.")
    for name in ("architecture", "depth", "dim"):
        if reads.get(name, own := getattr(model.info, name)) != own:
            raise UserError(
                f"{told} Its {name} is {own}, not {reads[name]}: give a model of the same "
                "architecture, or fit a probe on this one."
            )
    study.tell(
        f"This is another model. {told} The probe carries over only if they share their "
        "training, as a fine-tune does; a lower score may mean that the feature has only moved."
    )
