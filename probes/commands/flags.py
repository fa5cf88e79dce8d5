"""Command-line flags from options classes, so that a new probe needs no command-line code."""

import inspect
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import Field, fields
from glob import glob
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import typer
from typer.core import TyperCommand

from features import UserError
from features.corpora.options import ReadOptions
from features.messages import tell
from features.options import flag, names_of

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one line of JSON.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", help="Also show the details of the run, and every table.")
]
Command = TypeVar("Command", bound=Callable[..., None])
_WAYS_OUT = {"--layer": " For several, write --layer 3,6,11."}
_READING = names_of(ReadOptions)
_METAVARS = {int: "N", float: "X", str: "TEXT"}


class CommandGroup(typer.Typer):
    def __init__(self, help: str = "", add_completion: bool = False, **settings: Any) -> None:
        super().__init__(
            help=help,
            no_args_is_help=True,
            add_completion=add_completion,
            pretty_exceptions_enable=False,
            rich_markup_mode="markdown",
            **settings,
        )

    def command(self, *name: Any, **settings: Any) -> Callable[[Command], Command]:
        return super().command(*name, cls=_CarefulCommand, **settings)


class _CarefulCommand(TyperCommand):
    """Says so where a flag is repeated, and only its last value counts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # as while completing
            values, _, given = self.make_parser(ctx).parse_args(list(args))
            for each, times in Counter(given).items():
                if times > 1 and not each.multiple and not getattr(each, "is_flag", True):
                    tell(
                        f"{each.opts[0]} was given {times} times, and only the last counts: "
                        f"{values[each.name]}.{_WAYS_OUT.get(each.opts[0], '')}",
                        level="status",
                    )
        return super().parse_args(ctx, args)


def with_flags(
    panels: Mapping[str, type], hidden: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command a flag for each option of each panel; they arrive as its `**options`.

    Its help leaves out the `hidden` ones.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.kind != each.VAR_KEYWORD]
        for panel, options in panels.items():
            kinds = get_type_hints(options)
            # Settings include the options for reading, which get a panel of their own after it.
            for each in sorted(fields(options), key=lambda each: each.name in _READING):
                shown_in = "Reading the corpus" if each.name in _READING else panel
                parameters.append(_parameter(each, kinds[each.name], shown_in, each.name in hidden))
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


def with_default_values(arguments: list[str], **defaults: str) -> list[str]:
    """Let a flag stand without its value, as `--ray` does. Typer has no such flags."""
    values = {flag(name): value for name, value in defaults.items()}
    return [
        f"{argument}={values[argument]}"
        if argument in values and following[:1] == "-"
        else argument
        for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False)
    ]


def for_each_model(options: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The options of each run that a command makes. One --name would not tell them apart."""
    models = expand_models(options["model"])
    if len(models) > 1 and options.get("output"):
        raise UserError("--output takes one model's rows. Give one --model at a time.")
    name = options["name"] if len(models) > 1 else None
    return [
        {**options, "model": model} | ({"name": f"{Path(model).name}, {name}"} if name else {})
        for model in models
    ] or [{**options, "model": None}]


def expand_models(names: Iterable[str]) -> list[str]:
    """Model names, with each glob replaced by its folders: checkpoint-9 before checkpoint-10."""

    def natural(name: str) -> list[str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]

    models = []
    for name in names:
        if not re.search(r"[*?[]", name) or Path(name).exists():
            models.append(name)
            continue
        matches = glob(str(Path(name).expanduser()))  # noqa: PTH207 (the pattern may be absolute)
        if not (folders := [match for match in matches if Path(match).is_dir()]):
            raise UserError(f"--model {name} matches no folder. Check the pattern.")
        models += sorted(folders, key=natural)
    return list(dict.fromkeys(models))


def _parameter(option: Field[Any], kind: Any, panel: str, hidden: bool) -> inspect.Parameter:
    if NoneType in get_args(kind):
        kind = next(member for member in get_args(kind) if member is not NoneType)
    default: Any = option.default
    spelling, metavar = flag(option.name), _METAVARS.get(kind)
    if option.name == "model":
        kind, default, metavar = list[str], [default] if default else [], "NAME"
    elif get_origin(kind) is tuple:
        kind, default, metavar = list[str], list(default or ()), "A,B"
    elif get_origin(kind) is Literal:  # checked by the options class, as it is from Python
        kind, metavar = str, "|".join(get_args(kind))
    elif kind is bool and default is not False:
        spelling += "/" + flag(f"no_{option.name}")
    described = typer.Option(
        default,
        spelling,
        help=option.metadata.get("help", ""),
        metavar=metavar,
        hidden=hidden,
        show_default=default not in (None, False, []) or (kind is int and default == 0),
        rich_help_panel=panel,
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(option.name, keyword, default=described, annotation=kind)
