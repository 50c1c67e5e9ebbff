"""The error and the warning that users are meant to see."""


class StrodeError(ValueError):
    """Input that Strode cannot use. The message is one line and names the cause."""


class NoClock(StrodeError):
    """The column that was given to a `hint` does not behave as a clock."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class WeakTimingWarning(UserWarning):
    """The content says too little about timing for the result to differ from the prior."""


class HintWarning(UserWarning):
    """A hint was followed, though the content and the other hints make it hard to believe."""
