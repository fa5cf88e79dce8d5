"""Command-line flags from options classes, so that a new probe needs no command-line code."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field, fields
from functools import wraps
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

import typer
from typer.core import TyperCommand

from features.corpora.options import ReadOptions
from features.messages import tell
from features.options import flag, names_of

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one line of JSON.")]
Verbose = Annotated[
    bool, typer.Option("--verbose", help="Also show the details of the run, and every table.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Only show the cost: tokens, fits, disk and memory.")
]
Command = TypeVar("Command", bound=Callable[..., None])
_READING = names_of(ReadOptions)
_METAVARS = {int: "N", float: "X", str: "TEXT"}
_SEVERAL: dict[Any, str] = {tuple: "A,B", Sequence: "TEXT"}  # only a tuple is split at commas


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
        return super().command(*name, cls=_Command, **settings)


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        """In two columns. Typer's own panels have four, and cut long flags at 80 letters."""
        self.format_usage(ctx, formatter)
        self.format_help_text(ctx, formatter)
        panels: dict[str, list[tuple[str, str]]] = {}
        for each in self.get_params(ctx):
            if record := each.get_help_record(ctx):
                usual = f"{each.param_type_name.title()}s"
                panels.setdefault(getattr(each, "rich_help_panel", None) or usual, []).append(
                    record
                )
        for panel, records in panels.items():
            with formatter.section(typer.style(panel, bold=True)):
                formatter.write_dl(records, col_max=24)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Say so where a flag is repeated, and only its last value counts."""
        if not ctx.resilient_parsing:  # as while completing
            values, _, given = self.make_parser(ctx).parse_args(list(args))
            for each, times in Counter(given).items():
                if times > 1 and not each.multiple and not getattr(each, "is_flag", True):
                    tell(
                        f"{each.opts[0]} was given {times} times, and only the last counts: "
                        f"{values[each.name]}.",
                        level="status",
                    )
        return super().parse_args(ctx, args)


def with_flags(
    panels: Mapping[str, type], hidden: Collection[str] = (), grid: Collection[type] = ()
) -> Callable[[Command], Command]:
    """Give a command a flag for each option of each panel; they arrive as its `**options`.

    Its help leaves out the `hidden` ones. A flag of the kinds in `grid` arrives as a list if it is
    repeated.
    """
    repeatable = names_of(*grid)

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.kind != each.VAR_KEYWORD]
        lists = []
        for panel, options in panels.items():
            kinds = get_type_hints(options)
            # Settings include the options for reading, which get a panel of their own after it.
            for each in sorted(fields(options), key=lambda each: each.name in _READING):
                shown_in = "Reading the corpus" if each.name in _READING else panel
                kind = _without_none(kinds[each.name])
                takes_one = kind is not bool and get_origin(kind) not in _SEVERAL
                if repeats := takes_one and each.name in repeatable:
                    lists.append(each.name)
                parameters.append(_parameter(each, kind, shown_in, each.name in hidden, repeats))

        @wraps(command)
        def with_options(**given: Any) -> None:
            once = {name: next(iter(given[name] or ()), None) for name in lists}
            command(**given | {n: value for n, value in once.items() if len(given[n] or ()) < 2})

        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in parameters}
        return cast(Command, with_options)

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


def _without_none(kind: Any) -> Any:
    members = get_args(kind)
    return next(each for each in members if each is not NoneType) if NoneType in members else kind


def _parameter(
    option: Field[Any], kind: Any, panel: str, hidden: bool, repeats: bool
) -> inspect.Parameter:
    default: Any = option.default
    spelling = flag(option.name)
    metavar = "NAME" if option.name == "model" else _METAVARS.get(kind)
    if several := _SEVERAL.get(get_origin(kind)):
        kind, default, metavar = list[str], list(default or ()), several
    elif get_origin(kind) is Literal:  # checked by the options class, as it is from Python
        kind, metavar = str, "|".join(get_args(kind))
    elif kind is bool and default is not False:
        spelling += "/" + flag(option.name, False)
    if repeats:
        kind, default = list[kind], [] if default is None else [default]
    described = typer.Option(
        default,
        spelling,
        help=option.metadata.get("help", ""),
        metavar=metavar,
        hidden=hidden,
        show_default=default is not False and default not in (None, []),
        rich_help_panel=panel,
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(option.name, keyword, default=described, annotation=kind)
