"""Help in which a command's options stand under headings, by what they are for."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def section(title: str | None, *decorators: Decorator) -> Decorator:
    """Several options as one, in this order. Those that have no heading yet get this one."""

    def add(command: Any) -> Any:
        before = len(getattr(command, "__click_params__", ()))
        for decorator in reversed(decorators):
            command = decorator(command)
        for parameter in command.__click_params__[before:] if title else ():
            vars(parameter).setdefault("section", title)
        return command

    return add


class Command(click.Command):
    """A command whose help has those headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each heading stands where its first option does."""
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Other"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)
