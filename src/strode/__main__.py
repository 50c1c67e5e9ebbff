from strode.cli.main import run

run()
