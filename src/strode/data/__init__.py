"""The plain types that pass between the steps of the pipeline."""

from strode.data.frames import Frames, Picture
from strode.data.grid import Grid, Lattice
from strode.data.readings import Readings, known_pairs
from strode.data.recording import Recording, Signal
from strode.data.session import Session
from strode.data.stream import Stream
from strode.data.table import Table
from strode.data.timing import Timing, basis_of
from strode.data.types import FRAMES, TABLE, Flags, Floats, Ints, Singles
from strode.data.video import VideoRecording, VideoSignal
