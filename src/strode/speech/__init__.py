"""Streaming speech recognition that generates the near future, and waits for it only where that matters.

It is a reconstruction: STRODE's speech model has no public code.
"""

from strode.support.extras import require_speech

require_speech()

from strode.speech.pretrained.recogniser import PretrainedRecogniser  # noqa: E402
from strode.speech.recogniser import Recogniser  # noqa: E402
from strode.speech.scoring import Score, score  # noqa: E402
from strode.speech.stream import Stream, Word  # noqa: E402

__all__ = ["PretrainedRecogniser", "Recogniser", "Score", "Stream", "Word", "score"]
