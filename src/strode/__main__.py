from strode.cli.main import app

app(prog_name="strode")
