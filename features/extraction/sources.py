"""Where a model's files are: in a folder, on the hub at one commit, or in the hub's cache."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors

from features.errors import UserError

HUB_PATIENCE = 10  # seconds


@dataclass(frozen=True)
class Source:
    name: str
    commit: str | None = None  # None for a folder
    hub_failure: str | None = None  # why only the hub's cache is used

    @property
    def arguments(self) -> dict[str, Any]:
        """For `from_pretrained`, beside the name."""
        is_local = self.commit is None or self.hub_failure is not None
        return {"revision": self.commit, "local_files_only": is_local}

    def file(self, name: str) -> Path | None:
        """A file that the model may lack."""
        if self.commit is None:
            return path if (path := Path(self.name, name)).is_file() else None
        try:
            return Path(hub.hf_hub_download(self.name, name, **self.arguments))
        except errors.EntryNotFoundError:
            return None
        except errors.HfHubHTTPError as error:
            raise UserError(_explain(error, self.name, None, name)) from error

    def why_withheld(self) -> str | None:
        """If the hub does not give the weights. transformers would say that there are none."""
        if self.commit is None or self.hub_failure:
            return self.hub_failure
        try:
            with suppress(errors.RemoteEntryNotFoundError):  # they may have another name
                _ask_for(self.name, self.commit, "model.safetensors")
        except Exception as error:
            return _explain(error, self.name, None, "weights")
        return None


def locate(name: str, revision: str | None, file: str) -> Source:
    """Pin `name` to a commit, by asking for a `file` that it must have."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        if revision is not None:
            raise UserError(f"{name} is a folder, so it has no revision: leave out @{revision}.")
        refuse_adapter(Source(str(folder)))
        if not (folder / file).is_file() and file == "config.json":
            raise UserError(f"{name} has no {file}. Give a folder written by save_pretrained.")
        return Source(str(folder))
    try:
        _ask_for(name, revision, file)
        return Source(name, _commit(hub.hf_hub_download(name, file, revision=revision)))
    except errors.HFValidationError as error:
        raise UserError(
            f"The model {name} is neither a folder nor a hub name such as "
            "google-bert/bert-base-uncased. Check the path."
        ) from error
    except Exception as error:  # the HTTP client has errors of its own
        reason = _explain(error, name, revision, file)
        cached = hub.try_to_load_from_cache(name, file, revision=revision)
        if isinstance(cached, str):
            return Source(name, _commit(cached), reason)
        if isinstance(error, errors.RemoteEntryNotFoundError):  # the name exists, but not the file
            refuse_adapter(Source(name, revision or "main"))
        raise UserError(reason) from error


def refuse_adapter(source: Source) -> None:
    """transformers would apply an adapter, or pass over it in silence, by what is installed."""
    if source.file("adapter_config.json"):
        raise UserError(
            f"{source.name} holds a LoRA or other PEFT adapter, which layerprobe does not load. "
            "Merge it into its base model and give the new folder: "
            "peft.AutoPeftModel.from_pretrained(NAME).merge_and_unload().save_pretrained(FOLDER)"
        )


def _ask_for(name: str, revision: str | None, file: str) -> None:
    """One try with a short limit: a download would retry for minutes."""
    hub.get_hf_file_metadata(hub.hf_hub_url(name, file, revision=revision), timeout=HUB_PATIENCE)


def _commit(cached_file: str) -> str:
    return Path(cached_file).parent.name


def _explain(error: Exception, name: str, revision: str | None, file: str) -> str:
    if isinstance(error, errors.RevisionNotFoundError):
        return f"The model {name} has no revision {revision}. Name a branch, tag or commit."
    if isinstance(error, errors.GatedRepoError):
        return (
            f"The model {name} is gated. Accept its licence on its page at the Hugging Face hub, "
            "and run `hf auth login` with the same account."
        )
    wanted = f"{name}@{revision}" if revision else name
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return (
            f"The model {wanted} is not a folder, and the hub offers no {file} under that name. "
            "Check the spelling; for a private model, run `hf auth login`."
        )
    cause = "HF_HUB_OFFLINE is set" if hub.is_offline_mode() else type(error).__name__
    return (
        f"The hub cannot be reached ({cause}), and its local cache lacks files of {wanted}. "
        "Check the connection, or give the folder of a saved model."
    )
