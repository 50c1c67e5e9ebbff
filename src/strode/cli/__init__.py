"""The `strode` command. Each file parses, calls and prints; heavy imports wait until a command runs."""
