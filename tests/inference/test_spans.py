import numpy as np
import pytest

from strode.content.habits import against_habits
from strode.data import Lattice
from strode.inference.law_fitting import fit_law
from strode.inference.spans import BETWEEN_SEQUENCES, reach_of, spans_around, suspected_rows, worth_reporting
from strode.priors.drops import Drops, longest_excess

GRID = Lattice.of()
MOVING = np.arange(12_000.0)[:, None]


def spans_of(p_lost, is_joint=True, places=None):
    places = np.arange(len(p_lost)) if places is None else places
    return spans_around(suspected_rows(p_lost, places), p_lost, places, reach_of(p_lost, places), is_joint)


def test_chances_that_add_up_to_a_loss_are_one_span():
    p_lost = np.full(5000, 1e-6)
    p_lost[100:120], p_lost[[3000, 3010]], p_lost[4000:4010] = 0.05, 1.0, 0.02
    spans = spans_of(p_lost)
    assert np.c_[spans.low, spans.high].tolist() == [[100, 119], [3000, 3000], [3010, 3010]]
    np.testing.assert_allclose(spans.probability, 1)
    assert spans_of(p_lost, is_joint=False).probability[0] == pytest.approx(1 - 0.95**20)


def test_a_span_stays_in_its_sequence():
    p_lost = np.zeros(2000)
    p_lost[[998, 1001]] = 0.6
    spans = spans_of(p_lost, places=np.arange(2000) + BETWEEN_SEQUENCES * (np.arange(2000) >= 1000))
    assert spans.low.tolist() == spans.high.tolist() == [998, 1001]


@pytest.mark.parametrize("seed", range(20))
def test_spans_are_in_order_and_never_overlap(seed):
    rng = np.random.default_rng(seed)
    p_lost = rng.beta(10 ** rng.uniform(-3, -0.5), 1, 3000)
    spans = spans_of(p_lost, is_joint=False)
    assert len(spans.row) and (spans.low <= spans.row).all() and (spans.row <= spans.high).all()
    assert (spans.high[:-1] < spans.low[1:]).all()
    exact = [1 - np.prod(1 - p_lost[low : high + 1]) for low, high in zip(spans.low, spans.high, strict=True)]
    np.testing.assert_allclose(spans.probability, exact)


def test_a_doubtful_loss_counts_only_where_sure_ones_are_common():
    chances = np.array([0.4, 0.7, 0.95, 0.99])
    assert worth_reporting(chances, np.arange(12_000)).tolist() == [False, False, True, True]
    assert worth_reporting(chances, np.arange(500)).tolist() == [False, True, True, True]


def test_a_slight_lean_towards_long_gaps_is_no_loss_rate():
    evidence = np.zeros((12_000, GRID.size), np.float32)
    evidence[:, 2:] = np.random.default_rng(0).normal(-0.5, 1, (12_000, 1))
    evidence[:, 8:] += 0.2

    def rate(evidence):
        return fit_law([Drops(burst=0.85)], evidence, np.arange(12_000) == 0, GRID).describe()["loss"]

    assert rate(evidence) > 0.05 > 0.01 > rate(against_habits(evidence.copy(), MOVING, GRID))


@pytest.mark.parametrize(("tail", "stretch"), [(0.4, 1.6), (3.0, 1.0)])
def test_a_claim_counts_for_more_only_beside_a_thin_tail(tail, stretch):
    evidence = np.zeros((12_000, GRID.size), np.float32)
    evidence[:, 2:] = np.random.default_rng(0).exponential(tail, (12_000, 1)) - 6 * tail
    evidence[500, 2:] = 30
    assert against_habits(evidence, MOVING, GRID)[500, 2] == pytest.approx(30 * stretch, abs=1)


def test_a_gap_past_the_grid_has_an_end_only_among_bursts():
    lone, bursts, outages = np.zeros((3, 15))
    lone[[0, -1]] = 50, 1
    bursts[1:12], bursts[-1] = 3, 4
    outages[1:12], outages[-1] = 0.5, 20
    assert longest_excess(lone) == longest_excess(outages) == np.inf
    assert 10 < longest_excess(bursts) < 30


def test_a_slow_channels_steps_are_judged_against_each_other():
    evidence, rows = np.zeros((1000, GRID.size), np.float32), np.arange(1000)
    evidence[25::25, 2:], evidence[[500, 510], 2:] = 5, 20
    judged = against_habits(evidence, np.c_[rows, rows // 25], GRID)[:, 2]
    assert np.flatnonzero(judged).tolist() == [500, 510] and judged[[500, 510]].tolist() == [15, 20]
