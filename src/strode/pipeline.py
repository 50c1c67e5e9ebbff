"""The one analysis, behind every command and call:

    open -> Session of lazy Streams -> clock -> content, where the clock leaves doubt -> Timing

A `Dataset` is a stream whose columns have their roles. Its `Timing` is then judged, written, repaired or drawn.
"""

from strode.analysis.clocking import known_law, stretches
from strode.analysis.content import Content, Fit, fit_own_model
from strode.analysis.dataset import Dataset
from strode.analysis.doubtful import place_doubtful, under_law
from strode.analysis.joining import Joiner
from strode.analysis.settings import Settings
from strode.analysis.settled import place_settled
from strode.content.model import Model
from strode.data import Timing
from strode.errors import NoClock


def analyse(dataset: Dataset, settings: Settings, fit: Fit = fit_own_model) -> Timing:
    """When each row happened. `fit` gives the model of the content, and is called only if a place is in doubt."""
    content = _content(dataset, settings, fit)
    joiner = Joiner(content)
    try:
        # The clock speaks first, a block at a time. On most files that is the whole answer.
        for stretch in stretches(content):
            block, span, clock, filler, *_ = stretch
            if filler is not None:
                piece = place_settled(block, span, clock, filler)
            else:
                # The content is read at the places in doubt, and weighed together with the clock around them.
                piece = place_doubtful(block.part(span.start, span.stop), clock.ticks.doubt[span], content)
            joiner.add(*stretch.restored(piece))
    except NoClock as error:
        if error.hint not in dataset.hints.suggested:
            raise
        # The column only looked like a clock, and the user never said that it was one.
        return analyse(dataset.without(error.hint), settings, fit)
    return joiner.timing()


def learn(dataset: Dataset, settings: Settings) -> Model:
    """A model of the content, whether or not this stream needs one."""
    return clocked(dataset, settings).fitted()


def clocked(dataset: Dataset, settings: Settings) -> Content:
    """The content, not yet fitted, under the gap law that the start of the clock shows."""
    content = _content(dataset, settings, fit_own_model)
    next(stretches(content))
    return content


def _content(dataset: Dataset, settings: Settings, fit: Fit) -> Content:
    law = known_law(dataset, settings)
    under_law(law, dataset.hints)
    return Content(dataset, settings, law, fit)
