"""`facekp doctor`."""

import click

_COLORS = {"ok": "green", "note": "yellow", "fault": "red"}


@click.command("doctor")
def command() -> None:
    """Check the installation, and print the command that fixes each fault.

    It runs a convolution on the CPU and the GPU, and checks for conflicting wheels and the CPU
    settings. It changes nothing, and exits with 1 if there is a fault.

    \b
    Examples:
      facekp doctor
    """
    from ..diagnosis import check_installation

    has_fault = False
    for status, topic, text, remedy in check_installation():
        click.echo(f"{click.style(status.ljust(5), fg=_COLORS[status])}  {topic:<12}  {text}")
        if remedy:
            click.echo(f"{'':<21}-> {remedy}")
        has_fault |= status == "fault"
    if has_fault:
        raise click.exceptions.Exit(1)
