"""The speech model's numerics, and its causality."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, Normal, Poisson, kl_divergence
from voices import spoken

from strode import StrodeError
from strode.speech import Stream, score
from strode.speech.batches import make_batch
from strode.speech.corpora.corpus import Utterance
from strode.speech.examples import Example, Split
from strode.speech.features import BANDS, LogMel
from strode.speech.figure import softmax_by_range
from strode.speech.layers import padded
from strode.speech.losses import PREDICTED_STEPS, Student, output_loss, training_loss
from strode.speech.network import Network, matched_shape
from strode.speech.postdiction import EDGES, GRID, quantile
from strode.speech.relations import edge_mean, poisson_kl, scaled_normal_kl, sketch
from strode.speech.settings import MODELS, SIZES, STEP, Design, Shape
from strode.speech.stream import Steps, step_end
from strode.speech.units import BLANK, Decoder, Units
from strode.speech.validation import outputs
from strode.training.setting import seeded

CAUSAL = [*map(Design, MODELS), Design("strode", "rtn")]
DESIGNS = [*CAUSAL, Design("rnn", lookahead_ms=160), Design("strode", lookahead_ms=80)]
UNITS = Units.of("abcdefg")
SOUND = spoken("RISE LOW FALL HIGH")


def untrained(design):
    with seeded(0):
        network = Network(design, Shape(16, 2, 4, len(UNITS))).eval()
    network.out[-1].bias.data[BLANK] = -9.0
    network.centre.fill_(12.0)
    network.spread.fill_(3.0)
    return network


def frames_of(samples):
    return LogMel(16_000).frames(samples, last=True)


def split_of(*sounds):
    utterance = Utterance("name", None)
    examples = [Example(utterance, frames_of(sound), [1, 2]) for sound in sounds]
    return Split(examples, [list(range(index)) for index in range(len(sounds))])


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_no_output_depends_on_audio_past_its_look_ahead(design):
    """From samples on, so that features and normalisation are covered too."""
    network, step = untrained(design), 12
    past = [sketch(frames_of(SOUND))]

    def changed_from(seconds):
        other, first = SOUND.copy(), round(16_000 * seconds)
        other[first:] = np.random.default_rng(0).uniform(-0.9, 0.9, len(other) - first)
        one, two = (Steps(network, past).hear(frames_of(sound), last=True) for sound in (SOUND, other))
        return (one != two).any(1).nonzero()[0].item()

    heard = step_end(step + 1 + design.steps_ahead)
    assert changed_from(heard) == step + 1
    assert changed_from(heard - 0.008) == step


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_pieces_give_what_a_training_batch_gives(design):
    network, split = untrained(design), split_of(spoken("LOW " * 6), SOUND)
    ((chosen, batch, together),) = outputs(network, split)
    row, frames = chosen.index(1), split.examples[1].frames
    steps = Steps(network, [sketch(split.examples[0].frames)])
    pieces = [
        *map(steps.hear, frames.tensor_split([0, 1, 3, 9, 10, 17, 30, 31, 77])),
        steps.hear(frames[:0], last=True),
    ]
    torch.testing.assert_close(torch.cat(pieces), together[row, : batch.output_steps[row]], atol=1e-5, rtol=0)


@given(st.lists(st.integers(0, 12_000), max_size=8), st.sampled_from([8_000, 16_000, 44_100]), st.sampled_from(DESIGNS))
def test_chunks_give_the_words_of_the_whole(cuts, rate, design):
    network, sound = untrained(design), spoken("RISE LOW", rate)
    whole, cut = Stream(network, UNITS, rate), Stream(network, UNITS, rate)
    expected = whole.feed(sound) + whole.finish()
    assert expected
    assert [word for chunk in np.split(sound, sorted(cuts)) for word in cut.feed(chunk)] + cut.finish() == expected


def test_a_word_comes_with_the_sample_that_its_time_names():
    network = untrained(Design("rnn", lookahead_ms=80))
    *earlier, word = Stream(network, UNITS, 16_000).feed(SOUND)
    stream, needed = Stream(network, UNITS, 16_000), round(16_000 * word.time)
    assert stream.feed(SOUND[: needed - 1]) == earlier
    assert stream.feed(SOUND[needed - 1 : needed]) == [word]


@pytest.mark.parametrize(
    "samples", [b"abcd", [0.0, math.nan], np.ones((2, 1000)), np.ones(9, int), np.full(9, 3e4), [[0.1], []], 0.5]
)
def test_a_stream_refuses_bad_samples_and_goes_on(samples):
    network = untrained(Design())
    stream = Stream(network, UNITS, 16_000)
    with pytest.raises(StrodeError, match="samples"):
        stream.feed(samples)
    assert stream.finish() == []
    assert stream.feed(SOUND) == Stream(network, UNITS, 16_000).feed(SOUND)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_every_parameter_gets_a_gradient(design):
    network, teacher = untrained(design).train(), untrained(design.teacher)
    with seeded(0):
        student = Student(network, 16)
        batch = make_batch(network, split_of(SOUND, SOUND[:9000], SOUND), [0, 1, 2])
        (student.loss(teacher, batch) if design.generates else training_loss(network, batch)).backward()
    learner = student if design.generates else network
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in learner.parameters())
    assert all(weight.grad is None for weight in teacher.parameters())


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_nothing_is_left_on_the_cpu(design, monkeypatch):
    # The meta device refuses a mix of devices, as a GPU does. It has no CTC, and no values for the prior's NumPy.
    monkeypatch.setattr("strode.training.losses.law_pmf", lambda law, raw, grid: raw.new_ones(grid.size))
    network = untrained(design).train().to("meta")
    batch = make_batch(network, split_of(SOUND, SOUND[:9000]), [0, 1])
    monkeypatch.setattr("strode.speech.losses.transcript_loss", lambda scores, _: scores.sum())
    teacher = untrained(design.teacher).to("meta")
    assert (Student(network, 16).loss(teacher, batch) if design.generates else training_loss(network, batch)).is_meta


def test_parameter_counts_match():
    def count(design, size):
        with torch.device("meta"):
            return Network(design, matched_shape(design, SIZES[size], 100)).parameter_count()

    counts = [count(Design(model), "small") for model in MODELS]
    assert max(counts) < 1.02 * min(counts)
    assert [matched_shape(Design(model), SIZES["paper"], 100).width for model in MODELS[:3]] == [900, 1100, 1024]


def test_drawn_ranges_follow_the_posterior():
    masses = torch.rand(GRID.size, generator=torch.Generator().manual_seed(0)).double()
    masses /= masses.sum()
    shares = torch.linspace(0.01, 0.99, 50).double()
    np.testing.assert_allclose(quantile(masses, shares), np.interp(shares, [0, *masses.cumsum(0)], EDGES), atol=1e-6)
    assert torch.autograd.gradcheck(lambda masses: quantile(masses, shares), masses.requires_grad_())


def test_divergences_agree_with_torch():
    network = untrained(Design())
    batch = make_batch(network, split_of(SOUND), [0])
    future = network.encode(batch.frames, batch.history, {}).future
    prior = Categorical(network.postdiction.prior.pmf(GRID).float())
    expected = kl_divergence(Categorical(logits=future.log_posterior), prior)
    torch.testing.assert_close(network.postdiction.kl(future), expected, atol=1e-5, rtol=0)

    a, mean, spread, prior_mean, prior_spread = torch.linspace(0.1, 2, 20).double().view(5, 4)
    normals = Normal(a * mean, a.sqrt() * spread), Normal(a * prior_mean, a.sqrt() * prior_spread)
    torch.testing.assert_close(scaled_normal_kl(a, mean, spread, prior_mean, prior_spread), kl_divergence(*normals))
    torch.testing.assert_close(poisson_kl(mean, prior_mean), kl_divergence(Poisson(mean), Poisson(prior_mean)))
    level = 2 * a * spread**2
    torch.testing.assert_close(edge_mean(a, spread), (1 + level - (1 + level**2).sqrt()) / 2)


@pytest.mark.parametrize("ahead", [0, 2])
def test_the_ode_starts_from_the_latest_step_heard(ahead):
    network = untrained(Design(lookahead_ms=40 * ahead))
    batch = make_batch(network, split_of(SOUND[:9000]), [0])
    future = network.encode(batch.frames, batch.history, {}).future
    real = batch.frames[0].view(-1, 4, BANDS).mean(1)
    torch.testing.assert_close(future.read(torch.zeros(1))[0, :, 0], real[ahead:])


@pytest.mark.parametrize("ahead", [0, 2])
def test_the_state_loss_by_brute_force(ahead):
    design = Design(lookahead_ms=40 * ahead)
    student, teacher = Student(untrained(design), 16), untrained(design.teacher)
    batch, step = make_batch(student.network, split_of(SOUND), [0]), 7
    future, errors = student.network.encode(batch.frames, batch.history, {}).future, []
    for later in PREDICTED_STEPS:
        heard = batch.frames[:, : 4 * (step + 1 + ahead + later)]
        latest = teacher.encode(heard, batch.history, {}).states[0, -1]
        predicted = student.to_teacher(future.read(torch.tensor([later * STEP]))[0, step, 0])
        errors.append((predicted - (latest - latest.mean()) / latest.std(correction=0)).square().mean())
    states = teacher.encode(padded(batch.frames, 16), batch.history, {}).states
    torch.testing.assert_close(student.state_loss(future, states)[0, step], sum(errors) / 3)


def test_the_output_loss_is_least_one_step_after_the_teachers_spike_and_rises_gently():
    def spike(step):
        return (60.0 * torch.nn.functional.one_hot((torch.arange(20) == step).long(), 3)).log_softmax(-1)[None]

    losses = [output_loss(spike(step), spike(8)).sum().item() for step in range(6, 13)]
    # Smoothed, a spike is a third on each of three steps. One step off, it misses one of them and adds another.
    one_off = math.log(1 / 3 / 1e-7) / 3 + 2 / 3 * math.log(2 / 3) + math.log(3 / 2)
    np.testing.assert_allclose(losses, one_off * np.array([3, 2, 1, 0, 1, 2, 3]), atol=1e-3)


def test_the_figures_softmax_is_the_networks_with_one_range_changed():
    network, times = untrained(Design()), torch.tensor([0.013, 0.3])
    batch = make_batch(network, split_of(SOUND[:6000]), [0])
    encoding = network.encode(batch.frames, batch.history, {})
    softmax = softmax_by_range(network, encoding, times)
    assert not torch.allclose(softmax[5, 0], softmax[5, 1], atol=1e-4)
    for place, time in enumerate(times):
        ranges = encoding.future.ranges.clone()
        ranges[0, 5] = time
        direct = network.decode(encoding._replace(future=encoding.future._replace(ranges=ranges)), {})
        torch.testing.assert_close(softmax[5, place], direct[0, 5].exp())


@given(st.lists(st.text("abAé'", min_size=1, max_size=4), min_size=1), st.integers(0, 4))
def test_any_training_words_survive_units_and_decoding(words, most_words):
    units = Units.of(words, most_words)
    path = [unit for label in units.encode(words) for unit in (label, label, BLANK)]
    assert [word.lower() for word in Decoder(units).words(path)] == [word.lower() for word in words]


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=6), st.lists(st.sampled_from("abc"), max_size=6))
def test_errors_are_the_edit_distance(said, heard):
    distances = list(range(len(heard) + 1))
    for word in said:
        above, distances = distances, [distances[0] + 1]
        for index, other in enumerate(heard):
            distances.append(min(above[index] + (word != other), above[index + 1] + 1, distances[-1] + 1))
    assert score({"u": said}, {"u": heard}).wer == distances[-1] / len(said)


def test_the_interval_is_the_binomial_one_for_single_words():
    result = score({f"{n}": "a" for n in range(400)}, {f"{n}": "b" if n < 80 else "A [noise]" for n in range(400)})
    assert result.wer == 0.2
    np.testing.assert_allclose(result.interval, 0.2 + 1.96 * np.sqrt(0.16 / 400) * np.array([-1, 1]), atol=0.004)
