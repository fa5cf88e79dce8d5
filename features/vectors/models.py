"""Models as the store knows them: pinned to exact weights, and described without loading."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from features.errors import UserError
from features.extraction.requests import (
    EXTRACTION_VERSION,
    SENTENCE_POOLING,
    Layer,
    ModelInfo,
    ModelSpec,
    Precision,
    Site,
)
from features.extraction.sites import SITES, units_of
from features.messages import tell
from features.options import checked
from features.store.files import (
    digest,
    digest_files,
    from_fields,
    last_change,
    read_manifest,
    write_manifest,
)
from features.store.layout import Store
from features.store.recipe import random_source, untrained_suffix
from features.store.sets import SetManifest

if TYPE_CHECKING:
    from features.extraction.extractor import Extractor
    from features.extraction.tokenizing import Tokenizer

Describe = Callable[[ModelSpec], ModelInfo]

# What a trainer leaves beside a checkpoint: large, and no part of the model.
_TRAINING_STATE = re.compile(
    r"(optimizer|scheduler|rng_state|trainer_state|training_args|events\.out).*|.*\.(md|log|out)"
)
_WEIGHTS_BELOW = re.compile(rb'"([^"/]+/[^"]+\.(?:safetensors|bin))"')
_loaded: dict[tuple[str, str], "Extractor"] = {}
_keeping_loaded = ContextVar("keeping_loaded", default=False)


@dataclass(frozen=True)
class Model:
    name: str  # as the user gave it
    revision: str  # the hub's commit, or a digest of a folder's files
    info: ModelInfo
    tokenizer_revision: str | None  # only where --tokenizer names another
    spec: ModelSpec

    @property
    def label(self) -> str:
        """The name in results and views."""
        return self.name + untrained_suffix(self.spec.untrained_seed)

    @property
    def in_recipe(self) -> dict[str, Any]:
        """Its fields of a `Recipe`."""
        seed = self.spec.untrained_seed
        return {
            "extraction_version": EXTRACTION_VERSION,
            "revision": self.revision,
            "tokenizer_revision": self.tokenizer_revision,
            "untrained_seed": seed,
            "drawn_by": None if seed is None else random_source(),
            "precision": self.spec.precision,
            "quantization": self.info.quantization if seed is None else None,
            "long_rope": self.info.long_rope,
        }

    @property
    def warnings(self) -> list[str]:
        """For every run that uses its vectors."""
        said = [f"transformers warns of {self.name}: {each}" for each in self.info.warnings]
        if method := self.in_recipe["quantization"]:
            said.append(
                f"{self.name} is quantised ({method}): its vectors are not the original model's."
            )
        return said

    @property
    def identity(self) -> str:
        return digest(self.in_recipe, self.info.sentence_pooling)

    def untrained(self, seed: int) -> "Model":
        """The same architecture and tokenizer with seeded random weights."""
        return replace(self, spec=replace(self.spec, untrained_seed=seed))

    def counted_up(self, layers: Iterable[int]) -> tuple[int, ...]:
        """Each once, with -1 as the last layer, -2 as the one below it, and so on."""
        layers = dict.fromkeys(checked("layers", layer, int) for layer in layers)
        if min(layers, default=0) >= 0:
            return tuple(layers)
        size = self.info.depth + 1
        if min(layers) < -size:
            raise UserError(f"{self.name} has no layer {min(layers)}: its first is 0, or {-size}.")
        return tuple(sorted({layer + size if layer < 0 else layer for layer in layers}))

    def layers(self, site: Site = "hidden") -> tuple[Layer, ...]:
        units_of(site)  # refuses an unknown one
        return SITES[site].layers(self.info.depth)


def open_model(
    store: Store,
    name: str,
    *,
    tokenizer: str | None = None,
    trust_remote_code: bool = False,
    precision: Precision = "float32",
    device: str = "auto",
    describe: Describe | None = None,
) -> Model:
    """Load a model only if it is new to the store, has changed, or was described only in part.

    `describe` does that in another process.
    """
    path = store.models / f"{digest(name, tokenizer)}.json"
    known = read_manifest(path) if path.exists() else {}
    weights = _locate(name, known.get("weights"))
    vocabulary = _locate(tokenizer, known.get("tokenizer")) if tokenizer else None

    def described(info: ModelInfo) -> Model:
        pinned = replace(spec, revision=info.revision, tokenizer_revision=info.tokenizer_revision)
        words = vocabulary and (vocabulary.get("content") or info.tokenizer_revision)
        return Model(
            name, weights.get("content") or str(info.revision), info, words or None, pinned
        )

    spec = ModelSpec(
        name=weights["source"],
        revision=weights.get("revision"),
        tokenizer=vocabulary["source"] if vocabulary else None,
        tokenizer_revision=vocabulary.get("revision") if vocabulary else None,
        trust_remote_code=trust_remote_code,
        precision=precision,
    )

    def described_anew(spec: ModelSpec) -> Model:
        if describe:
            model = described(describe(spec))
        else:
            extractor = _load(spec, device)
            model = described(extractor.info)
            _loaded[model.identity, device] = extractor
        record = {"name": name, "tokenizer_name": tokenizer, "revision": model.revision}
        found = {"weights": weights, "tokenizer": vocabulary, "info": asdict(model.info)}
        with store.lock("models"):
            if "content" in weights:
                _forget_other_weights(store, name, model.revision)
            write_manifest(path, {**record, **found, "extraction_version": EXTRACTION_VERSION})
        return model

    if not (known and _same(known["weights"], weights) and _same(known["tokenizer"], vocabulary)):
        return described_anew(spec)
    model = described(from_fields(ModelInfo, known["info"], path))
    is_complete = known["info"].keys() == asdict(model.info).keys()
    if not is_complete or known.get("extraction_version") != EXTRACTION_VERSION:
        with suppress(UserError):  # what is built needs neither the model nor a writable store
            return described_anew(model.spec)
    return model


def _forget_other_weights(store: Store, name: str, revision: str) -> None:
    """A folder holds one set of weights, whichever tokenizer it was named with."""
    for path, record in store.model_records().items():
        if record["name"] == name and record["revision"] != revision:
            path.unlink()


def reopen_model(store: Store, built: SetManifest, device: str, trust_remote_code: bool) -> Model:
    """The model that a feature set was built from, as its name now stands."""
    name, recipe = built.model, built.recipe
    candidates = (
        open_model(
            store,
            name,
            tokenizer=record["tokenizer_name"],
            trust_remote_code=trust_remote_code,
            precision=recipe.precision,
            device=device,
        )
        for record in store.model_records().values()
        if record["name"] == name
    )
    for model in candidates:
        model = model if recipe.untrained_seed is None else model.untrained(recipe.untrained_seed)
        if replace(recipe, **model.in_recipe) == recipe:
            return model
    raise UserError(
        f"The damaged shards of {name} cannot be rebuilt, since that model has changed. They were "
        "left as they are. Restore them from a copy, or delete their sets with `probe features rm`."
    )


def extractor_of(model: Model, device: str) -> "Extractor":
    key = (model.identity, device)
    if key not in _loaded:
        extractor = _load(model.spec, device)
        _check_unchanged(model.spec.name, model.revision)
        _check_unchanged(model.spec.tokenizer, model.tokenizer_revision)
        _loaded[key] = extractor
    return _loaded[key]


def tokenizer_of(model: Model) -> "Tokenizer":
    """That of the loaded model, or else one that is loaded without the weights."""
    from features.extraction.loading import load_tokenizer
    from features.extraction.tokenizing import Tokenizer

    loaded = (each.tokenizer for (known, _), each in _loaded.items() if known == model.identity)
    return next(loaded, None) or Tokenizer(load_tokenizer(model.spec))


def _check_unchanged(source: str | None, content: str | None) -> None:
    """A trainer may save over a folder between our looking at it and our loading it."""
    if source and Path(source).is_absolute() and _locate(source, None).get("content") != content:
        raise UserError(
            f"The folder {source} has changed since this command began. Run it again; if a "
            "trainer is still saving there, give a copy."
        )


def unload() -> None:
    """Give the model's memory back."""
    _loaded.clear()


@contextmanager
def keeping_loaded() -> Iterator[None]:
    """The latest model stays in memory until the outermost such block ends."""
    token = _keeping_loaded.set(True)
    try:
        yield
    finally:
        _keeping_loaded.reset(token)
        if not _keeping_loaded.get():
            unload()


def _load(spec: ModelSpec, device: str) -> "Extractor":
    from features.extraction.extractor import Extractor

    unload()
    return Extractor(spec, device)


def _locate(name: str, known: dict[str, str] | None) -> dict[str, str]:
    """Where a name leads: to a folder with its content's digest, or to the hub."""
    folder = Path(name).expanduser()
    if not name.strip():
        raise UserError("The model's name is empty. Give a hub name or a folder.")
    if not folder.is_dir() and known and "content" in known and Path(known["source"]).is_dir():
        folder = Path(known["source"])  # a relative name, given from another directory
        tell(f"There is no folder {name} here. Using {folder}, as before.", level="status")
    if folder.is_dir():
        files = _files_of(folder)
        stamp = digest([(str(f), f.stat().st_size, last_change(f.stat())) for f in files])
        unchanged = known and known.get("stamp") == stamp
        content = known["content"] if known and unchanged else digest_files(files)
        found = {"source": str(folder.resolve()), "stamp": stamp, "content": content}
        # It decides how the model is read, which a recipe says by its unit and beginning token.
        pooling = folder / SENTENCE_POOLING
        return found | {"pooling": digest_files([pooling])} if pooling.is_file() else found
    if known and "content" in known:
        tell(
            f"The folder {name} is gone. Using the features that were built from it.",
            level="status",
        )
        return known
    source, _, revision = name.partition("@")
    return {"source": source, "revision": revision} if revision else {"source": source}


def _files_of(folder: Path) -> list[Path]:
    """All that transformers may read. Other subfolders, as of checkpoints, are no part of it."""
    files = {*folder.iterdir(), *folder.glob("additional_chat_templates/*.jinja")}
    for index in filter(Path.is_file, (folder / "config.json", *folder.glob("*.index.json"))):
        files |= {folder / name.decode() for name in _WEIGHTS_BELOW.findall(index.read_bytes())}
    return sorted(
        file
        for file in files
        if file.is_file() and not _TRAINING_STATE.fullmatch(file.name) and file.name[0] != "."
    )


def _same(known: dict[str, str] | None, found: dict[str, str] | None) -> bool:
    return all((known or {}).get(of) == (found or {}).get(of) for of in ("content", "pooling"))
