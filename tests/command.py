"""Running the command in this process."""

from typer.testing import CliRunner

from strode.cli.main import build_app


def strode(*arguments):
    return CliRunner().invoke(build_app(), [str(argument) for argument in arguments], catch_exceptions=False)
