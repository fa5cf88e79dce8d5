"""Command-line flags from options classes, so that a new probe needs no command-line code."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields
from typing import Any, Literal, TypeVar, get_args, get_origin

import typer
from typer.core import TyperCommand

from features.corpora.options import ReadOptions
from features.messages import tell
from features.options import flag, option_types

Command = TypeVar("Command", bound=Callable[..., None])
_WAYS_OUT = {"--layer": " For several, write --layer 3,6,11."}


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
            parameters += _parameters(options, panel, hidden)
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate


class CarefulCommand(TyperCommand):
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


class App(typer.Typer):
    def command(self, *name: Any, **settings: Any) -> Any:
        return super().command(*name, cls=CarefulCommand, **settings)


def with_default_values(arguments: list[str], **defaults: str) -> list[str]:
    """Let a flag stand without its value, as `--ray` does. Typer has no such flags."""
    values = {flag(name): value for name, value in defaults.items()}
    return [
        f"{argument}={values[argument]}"
        if argument in values and following[:1] == "-"
        else argument
        for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False)
    ]


def _parameters(options: type, panel: str, hidden: Collection[str]) -> list[inspect.Parameter]:
    types, parameters = option_types(options), []
    reading = {each.name for each in fields(ReadOptions)}
    for each in fields(options):
        kind, default, text = types[each.name], each.default, each.metadata.get("help", "")
        metavar = {int: "N", float: "X", str: "TEXT"}.get(kind)
        if each.name == "model":
            kind, default, metavar = list[str], [default] if default else [], "NAME"
            text += " Repeat it, or quote a glob of folders, for one run each."
        elif get_origin(kind) is tuple:
            kind, metavar = list[str], "A,B"
            default = list(default) if isinstance(default, tuple | list) else []
        elif get_origin(kind) is Literal:  # checked by the options class, in our own words
            kind, metavar = str, "|".join(get_args(kind))
        name = flag(each.name)
        can_be_denied = default is True or (
            each.name in reading and kind is bool and default is None
        )
        described = typer.Option(
            default,
            f"{name}/--no-{name[2:]}" if can_be_denied else name,
            help=text,
            metavar=metavar,
            hidden=each.name in hidden,
            show_default=default not in (None, False, []) or (kind is int and default == 0),
            rich_help_panel="Reading the corpus" if each.name in reading else panel,
        )
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(each.name, keyword, default=described, annotation=kind))
    return parameters
