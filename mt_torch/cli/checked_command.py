"""Makes every command refuse numbers that none could use, before it starts."""

import math
from typing import Any

import typer
from typer.core import TyperCommand

from mt_torch.settings import require_usable_number


class _CheckedCommand(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        for parameter in self.params:
            given = ctx.params.get(parameter.name)
            for value in given if isinstance(given, list | tuple) else [given]:
                if value != math.inf:  # "No limit", which an option itself takes or refuses.
                    require_usable_number(parameter.opts[0], value)
        return super().invoke(ctx)


def check_numbers(app: typer.Typer) -> None:
    for command in app.registered_commands:
        command.cls = _CheckedCommand
    for group in app.registered_groups:
        assert group.typer_instance is not None
        check_numbers(group.typer_instance)
