"""A streaming speech recogniser that generates the near future instead of waiting for it.

It is a reconstruction: STRODE's speech model has no public code.
"""

from strode.support.extras import require_speech

require_speech()

from strode.speech.recogniser import Recogniser  # noqa: E402
from strode.speech.scoring import Score, score  # noqa: E402
from strode.speech.stream import Stream, Word  # noqa: E402

__all__ = ["Recogniser", "Score", "Stream", "Word", "score"]
