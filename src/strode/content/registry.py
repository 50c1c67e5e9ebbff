"""Every source of evidence, in the order in which they are fitted."""

from strode.content.advection.source import Advection
from strode.content.flow.source import Flow
from strode.content.linear.source import Linear
from strode.content.motion.regions import Regions
from strode.content.motion.source import Motion
from strode.content.pretrained.source import Pretrained
from strode.content.recognition.source import Recognition
from strode.content.source import EvidenceSource

SOURCES: list[type[EvidenceSource]] = [Flow, Linear, Pretrained, Recognition, Motion, Regions, Advection]
