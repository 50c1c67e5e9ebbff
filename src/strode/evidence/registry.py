"""Every source of evidence, in the order in which they are fitted."""

from strode.evidence.advection.source import Advection
from strode.evidence.flow.source import Flow
from strode.evidence.linear.source import Linear
from strode.evidence.motion.regions import Regions
from strode.evidence.motion.source import Motion
from strode.evidence.pretrained.source import Pretrained
from strode.evidence.recognition.source import Recognition
from strode.evidence.source import EvidenceSource

SOURCES: list[type[EvidenceSource]] = [Flow, Linear, Pretrained, Recognition, Motion, Regions, Advection]
