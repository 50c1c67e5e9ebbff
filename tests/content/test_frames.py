"""Evidence from frames."""

from unittest import mock

import numpy as np
import pytest
import torch
from footage import SCENE, as_video, lossy_ticks, panning, small_subject, turning
from scipy import ndimage

import strode
from strode.content.advection.source import Advection
from strode.content.motion import fields, tracks
from strode.content.motion.optical_flow import SHIFT_X, SHIFT_Y
from strode.io.columns import columns_of
from strode.io.formats.video import video_stream
from strode.paper import rotating_digits
from strode.report.metrics import coverage, found, skill


def signal_of(frames):
    return columns_of(video_stream(as_video(frames), None)).choose(None).signal(np.zeros(2), np.ones(2))


@pytest.fixture(scope="module")
def motion_model(data_folder):
    return strode.Retimer.load(data_folder / "format1-motion.safetensors")


def test_tracks_read_known_shifts_between_the_frames_that_thinning_leaves():
    frames = np.stack([SCENE[20:84, 60 - tick : 140 - tick] for tick in range(14)]).astype(np.uint8)
    rows = np.array([0, 1, 2, 4, 5, 8, 9, 10, 11])
    (part,) = tracks.follow(signal_of(frames).take(rows, 0 * rows))
    shifts = part.points[4].float().median(0).values
    np.testing.assert_allclose(shifts[:, SHIFT_X], np.diff(rows)[:7], atol=0.15)
    np.testing.assert_allclose(shifts[:, SHIFT_Y], 0, atol=0.15)
    assert part.present[1].tolist() == [False] * 3 + [True] * 4


def test_chunks_and_repeated_stretches_change_nothing(monkeypatch):
    frames, rows = panning(np.arange(30)), np.r_[5:30:2, 0:20, 3:9]
    signal = signal_of(frames).take(rows, np.repeat([0, 1, 2], [13, 20, 6]))
    (whole,) = tracks.follow(signal)
    monkeypatch.setattr(tracks, "CHUNK_ROWS", 4)
    assert torch.equal(torch.cat([part.points for part in tracks.follow(signal)]), whole.points)
    plain = np.sqrt(np.mean(np.diff(frames[rows].astype(float), axis=0) ** 2, axis=(1, 2)))
    np.testing.assert_allclose(signal.steps()[1:, 0], plain * (signal.before[1:] > 0), rtol=1e-5)


def test_the_regions_reuse_the_flow_that_the_tracks_measured():
    frames = panning(np.arange(12))
    fresh, followed = signal_of(frames), signal_of(frames)
    list(tracks.follow(followed))
    with mock.patch.object(fields, "measure", side_effect=AssertionError):
        shifts = fields.region_shifts(followed)
    np.testing.assert_array_equal(shifts, fields.region_shifts(fresh))


def test_a_rotating_field_carries_a_picture_as_scipy_turns_it():
    advection, picture = Advection(), SCENE[:48, :48].astype(np.uint8)
    advection.attachment.data.zero_()
    advection.linear.weight.data = torch.tensor([[0.0, 1.0], [-1.0, 0.0]])
    for carried, angle in zip(advection.carry(picture, torch.tensor([0.0, 0.7])), (0, np.degrees(0.7)), strict=True):
        expected = ndimage.rotate(picture.astype(float), angle, reshape=False, order=1)
        np.testing.assert_allclose(carried[10:38, 10:38], expected[10:38, 10:38], atol=0.2)


def test_losses_of_a_small_subject_are_found_by_a_model_trained_on_that_video_alone():
    ticks = lossy_ticks(250)
    timing = strode.retime(as_video(small_subject(ticks)), effort=0.3, missing=ticks[-1] + 1 - len(ticks))
    assert timing.law == "drops" and found(timing.p_lost[1:], np.diff(ticks) > 1) > 0.9


def test_short_clips_of_a_turning_object_get_their_random_gaps():
    times = np.random.default_rng(0).exponential(size=(150, 4)).cumsum(1)
    timing = strode.retime(strode.Video(turning(times), axes="sequence,time,y,x"), effort=0.4)
    gaps, low, high = (
        part.reshape(150, 4)[:, 1:].ravel() for part in (timing.gap_est, timing.gap_low, timing.gap_high)
    )
    assert skill(gaps, np.diff(times).ravel()) > 0.95 and 0.8 < coverage(gaps, low, high, np.diff(times).ravel()) < 0.99


def test_a_subject_that_turns_in_a_different_place_in_each_clip_is_followed():
    clips, times = rotating_digits("hawkes", sizes=(150, 1, 1))[0]
    timing = strode.retime(strode.Video(clips, axes="sequence,time,y,x"), effort=0.4)
    assert skill(timing.gap_est.reshape(times.shape)[:, 1:].ravel(), np.diff(times).ravel()) > 0.9


def test_noise_gives_a_warning_and_no_sure_loss():
    with pytest.warns(strode.WeakTimingWarning):
        timing = strode.retime(as_video(np.random.default_rng(0).integers(0, 255, (150, 32, 32), np.uint8)), effort=0.1)
    assert timing.p_lost.max() < 0.5


def test_a_still_stretch_is_named_and_holds_no_sure_loss(motion_model):
    ticks = np.delete(np.arange(240), [40, 130])
    speed = np.sin(((np.abs(np.arange(240) - 135) - 35) / 20).clip(0, 1) * np.pi / 2) ** 2
    timing = motion_model.infer(as_video(panning(np.cumsum(speed)[ticks])), missing=2)
    assert (
        timing.p_lost.argmax() == 40
        and timing.p_lost[40] > 0.5
        and timing.p_lost[103:165].max() < 0.1
        and timing.lost_est.sum() == 2
    )
    assert "a loss cannot be located in" in timing.summary()


@pytest.mark.parametrize("kind", ["motion", "current"])
def test_format_1_models_still_give_their_predictions(kind, data_folder):
    """These files stand for models that users have saved. Never regenerate them."""
    stored = np.load(data_folder / f"format1-{kind}.npz")
    video = strode.Video(stored["frames"], axes="sequence,time,y,x")
    timing = strode.Retimer.load(data_folder / f"format1-{kind}.safetensors").infer(video)
    np.testing.assert_allclose(timing.gap_est, stored["gap_est"], atol=0.02)


def test_losses_in_video_are_found_with_no_training():
    ticks = lossy_ticks(200)
    timing = strode.retime(as_video(small_subject(ticks)), effort=0)
    assert timing.law == "drops" and found(timing.p_lost[1:], np.diff(ticks) > 1) > 0.8
