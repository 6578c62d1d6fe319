"""How a command is declared, and the options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from git_evolve.cli.terminal import Terminal
from git_evolve.errors import ConfigError

Decorator = Callable[[Any], Any]

COUNT, POSITIVE_COUNT = click.IntRange(0), click.IntRange(1)
AMOUNT, POSITIVE_AMOUNT = click.FloatRange(0), click.FloatRange(0, min_open=True)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def option(usage: str, meaning: str = "", *names: str, **settings: Any) -> Decorator:
    """Declare an option as `-h` shows it: `--rounds N` takes a value, and `--fresh` is a flag."""
    flag, _, metavar = usage.partition(" ")
    kind: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True}
    return click.option(flag, *names, help=meaning, **kind, **settings)


def _store_on_terminal(context: click.Context, parameter: click.Parameter, value: object) -> None:
    if value:
        setattr(context.ensure_object(Terminal), str(parameter.name), value)


json_option = option(
    "--json", "Print JSON.", "as_json", callback=_store_on_terminal, expose_value=False
)
config_option = option(
    "--config FILE",
    "Use this config.  [default: the nearest evolve.yaml, from this folder up]",
    type=click.Path(path_type=Path),
    callback=_store_on_terminal,
    expose_value=False,
    is_eager=True,
)


def command(
    group: click.Group, *, json: bool = True, config: bool = True, **settings: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """Add a command to `group`, with `--json` and `--config`. It is called with the `Terminal`."""

    def add(function: Callable[..., None]) -> click.Command:
        made: click.Command = group.command(**settings)(click.pass_obj(function))
        if json:
            json_option(made)
        if config:
            config_option(made)
        return made

    return add


def run_named(context: click.Context, parameter: click.Parameter, name: str | None) -> str | None:
    """Turn a run's name into its full one, since each config has runs of its own."""
    if name is None:
        return None
    config_file = context.ensure_object(Terminal).repo.config_file
    if not config_file.owns(full := config_file.qualified(name)):
        raise ConfigError(
            f"'{name}' cannot name a run of {config_file.path}. Use letters, digits and single "
            "dashes; for another config's run, pass --config."
        )
    return full


name_option = option(
    "--name RUN", "The name of the run.", default="main", show_default=True, callback=run_named
)
reason_option = option("--reason TEXT", "Your reason. It is recorded with your name.", default="")
