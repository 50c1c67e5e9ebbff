"""The words of every utterance in a corpus."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

from torch import Tensor

from strode.speech.audio import opened
from strode.speech.corpora.corpus import Corpus, Omissions, Unusable, Utterance, predecessors
from strode.speech.features import log_mel
from strode.speech.network import Network
from strode.speech.relations import RECENT, sketch
from strode.speech.stream import WordStream
from strode.support.progress import Progress
from strode.training.distributed import all_gather, own_share


def past_sketches(network: Network, utterances: Sequence[Utterance]) -> Callable[[int], list[Tensor]]:
    """From an utterance's index to sketches of what came before it, for a network that reads them."""
    earlier = predecessors(utterances, RECENT) if network.design.relates else [[]] * len(utterances)

    @lru_cache(10_000)
    def read(index: int) -> Tensor | None:
        # Its fault is named when its own turn comes.
        with suppress(Unusable), opened(utterances[index]) as sound:
            return sketch(frames) if len(frames := log_mel(sound)) else None
        return None

    return lambda index: [past for past in map(read, earlier[index]) if past is not None]


def transcripts(stream_for: Callable[[int, int], WordStream], corpus: Corpus, progress: Progress) -> dict[str, str]:
    """`stream_for` is given an utterance's index and sample rate.

    Under torchrun each process hears a share. Whatever cannot be heard goes into the corpus's omissions.
    """
    texts = {}
    omissions = Omissions()
    for index, utterance in own_share([*enumerate(corpus.utterances)]):
        progress("Transcribing", index / len(corpus.utterances))
        with omissions.noting(utterance.name), opened(utterance, omissions.cut_short) as sound:
            stream = stream_for(index, sound.rate)
            words = [word for block in sound.blocks for word in stream.feed(block)] + stream.finish()
            texts[utterance.name] = " ".join(word.text for word in words)
    for shared_texts, shared in all_gather((texts.copy(), omissions)):
        texts |= shared_texts
        corpus.omissions.cut_short += shared.cut_short
        for cause, names in shared.by_cause.items():
            corpus.omissions.by_cause[cause] += names
    if not texts:
        raise corpus.omissions.refusal("there is no audio to transcribe")
    return {utterance.name: texts[utterance.name] for utterance in corpus.utterances if utterance.name in texts}
