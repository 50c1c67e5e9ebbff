"""The words of every utterance in a corpus."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain

from torch import Tensor

from strode.speech.audio import opened
from strode.speech.corpora.corpus import Corpus, Unusable, Utterance, predecessors
from strode.speech.features import log_mel
from strode.speech.network import Network
from strode.speech.relations import RECENT, sketch
from strode.speech.stream import Stream, Word
from strode.speech.units import Units
from strode.support.progress import Progress
from strode.training.distributed import all_gather, own_share


class Pasts:
    """Sketches of what came before each utterance, for a network that reads them."""

    def __init__(self, network: Network, utterances: Sequence[Utterance]) -> None:
        self._utterances = utterances
        self._earlier = predecessors(utterances, RECENT) if network.design.relates else [[]] * len(utterances)
        self._sketch = lru_cache(10_000)(self._read)

    def before(self, index: int) -> list[Tensor]:
        return [past for past in map(self._sketch, self._earlier[index]) if past is not None]

    def _read(self, index: int) -> Tensor | None:
        # Its fault is named when its own turn comes.
        with suppress(Unusable), opened(self._utterances[index]) as sound:
            if len(frames := log_mel(sound)):
                return sketch(frames)
        return None


def transcribed(
    network: Network, units: Units, corpus: Corpus, progress: Progress
) -> Iterator[tuple[Utterance, list[Word]]]:
    """This process's share of the utterances. Whatever cannot be heard goes into the corpus's omissions."""
    pasts = Pasts(network, corpus.utterances)
    faults = []
    cut_short = list[str]()
    for index, utterance in own_share([*enumerate(corpus.utterances)]):
        progress("Transcribing", index / len(corpus.utterances))
        try:
            with opened(utterance, cut_short) as sound:
                stream = Stream(network, units, sound.rate, pasts.before(index))
                words = [word for block in sound.blocks for word in stream.feed(block)] + stream.finish()
        except Unusable as fault:
            faults.append((utterance.name, fault.cause, fault.detail))
        else:
            yield utterance, words
    for named in chain(*all_gather(faults)):
        corpus.omissions.add(*named)
    corpus.omissions.cut_short += chain(*all_gather(cut_short))
