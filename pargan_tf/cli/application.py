"""The Typer application and its commands."""

from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import pargan_tf
from pargan_tf.cli import augment, beams, evaluate, explore, export, info, latent, report, sweep, train, translate
from pargan_tf.cli.failures import exit_interrupted


class _InterruptibleGroup(TyperGroup):
    """Handles KeyboardInterrupt before Typer does, which would print nothing and lose the signal number."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:
            exit_interrupted(interrupt)


app = typer.Typer(
    cls=_InterruptibleGroup,
    help="Controllable image translation from unpaired photos.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"pargan {pargan_tf.__version__}")
        raise typer.Exit


@app.callback()
def _declare_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


for _command in (
    train.train,
    evaluate.evaluate,
    translate.translate,
    augment.augment,
    sweep.sweep,
    export.export,
    info.info,
    explore.explore,
    beams.beams,
    latent.latent,
    report.report,
):
    app.command()(_command)
