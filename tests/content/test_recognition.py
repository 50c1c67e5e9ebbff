import torch
from recordings import lossy, signal_of

from strode.content.recognition import features, network
from strode.data import Lattice

LATTICE = Lattice.of()


def test_recognition_has_no_seams_and_keeps_sequences_apart(monkeypatch):
    torch.manual_seed(0)
    reader, values = network.RecognitionNetwork(3, 3, lattice=True).eval(), lossy(600)[0]
    reader.projection.copy_(torch.eye(3))
    together = reader.evidence(signal_of(values, [400, 200]), LATTICE, None)
    monkeypatch.setattr(network, "WINDOW_GAPS", 70)
    torch.testing.assert_close(reader.evidence(signal_of(values[:400]), LATTICE, None)[1:], together[1:400])
    torch.testing.assert_close(reader.evidence(signal_of(values[400:]), LATTICE, None)[1:], together[401:])


def test_mirrored_features_are_those_of_the_mirrored_rows():
    torch.manual_seed(0)
    values, sequence, scale = torch.randn(2, 3, 40).cumsum(-1), torch.arange(78).view(2, 39) // 25, torch.ones(3, 1)
    plain = features.gap_features(values, sequence, scale, scale)
    torch.testing.assert_close(features.inverted(plain), features.gap_features(-values, sequence, scale, scale))
    backwards = features.gap_features(values.flip(-1), sequence.flip(-1), scale, scale)
    torch.testing.assert_close(features.reversed_in_time(plain), backwards)


def test_the_taps_have_the_gradient_of_their_output():
    torch.manual_seed(0)
    block, sequence = network._Block(3, dilation=2).double(), torch.tensor([[0, 0, 0, 0, -1, 1, 1, 1], [1] * 8])

    def output(hidden, weight, bias):
        return torch.func.functional_call(block, {"taps.weight": weight, "taps.bias": bias}, (hidden, sequence))

    assert torch.autograd.gradcheck(output, (torch.randn(2, 8, 3).double().requires_grad_(), *block.taps.parameters()))
