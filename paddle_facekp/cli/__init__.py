"""The `facekp` command. Its modules import heavy libraries only when they run, which keeps --help quick."""

import atexit
import errno
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click

from .. import __version__
from ..files import describe_error
from ..utils.errors import FacekpError

COMMANDS = ("infer", "sticker", "train", "eval", "export", "data", "inspect", "doctor")
EXIT_INTERRUPTED = 130  # what shells report for Ctrl-C


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            sys.exit(EXIT_INTERRUPTED)
        except (FacekpError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPIPE:
                raise  # click exits silently on a closed pipe
            raise click.ClickException(describe_error(error)) from error


@click.group(
    cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, message="facekp %(version)s")
def facekp() -> None:
    """Facial keypoints on PaddlePaddle: predict offline, train on your own labels, export.

    \b
    Examples:
      facekp infer --sample
      facekp infer photos/ clip.mp4 --out marked --json faces.jsonl
      facekp sticker photo.jpg --sticker sunglasses --out stickers
      facekp train -c resnet50
    """


def main(args: Sequence[str] | None = None) -> None:
    """Run the command line and exit with its status."""
    # Pillow warns about malformed EXIF and large images; the image reader handles both.
    warnings.filterwarnings("ignore", module="PIL")
    # Exempts the imported modules from the garbage collections at interpreter shutdown.
    atexit.register(gc.freeze)
    facekp.main(args, prog_name="facekp")
