"""Running the command in this process."""

from typer.testing import CliRunner

from strode.cli.main import app


def strode(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
