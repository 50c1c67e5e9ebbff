"""The command's entry point."""

from strode.cli.signals import exit_on_signals


def main() -> None:
    # Before the other imports, which take long enough to be interrupted.
    with exit_on_signals():
        from strode.cli.main import run

        run()


if __name__ == "__main__":
    main()
