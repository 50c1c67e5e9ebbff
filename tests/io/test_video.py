"""Frames in and out, through the command."""

import re
import sys
import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from command import strode
from footage import as_video, decode, encode, lossy_ticks, panning
from PIL import Image

from strode import Retimer, StrodeError, Video, resample_video
from strode.io.reader import ReadOptions
from strode.io.registry import read_stream
from strode.io.video.frame_times import kept_rate
from strode.io.video.writing import write_video

TICKS = np.delete(np.arange(90), [30, 60, 61])
FRAMES = panning(TICKS)
LOST = np.diff(TICKS, prepend=-1) - 1


@pytest.fixture(autouse=True)
def with_a_video(folder, data_folder):
    (folder / "eyes").write_bytes((data_folder / "format1-motion.safetensors").read_bytes())
    encode("in.mp4", FRAMES)


def run(command, source, output, *options):
    result = strode(command, source, "-o", output, "--model", "eyes", *options)
    assert result.exit_code == 0, result.output
    return result.stdout


def retimed(source, *options):
    run("retime", source, "out.csv", *options)
    return pd.read_csv("out.csv")


def save_images(folder, frames, ending="png"):
    folder.mkdir()
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"Shot{number}.{ending}")


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.MKV", "libx264"), ("a.avi", "mpeg4")])
def test_a_video_gives_a_row_for_each_frame_in_the_containers_seconds(name, codec):
    encode(name, FRAMES, codec=codec)
    table = retimed(name)
    assert list(table.frame) == list(range(len(TICKS))) and list(table.lost_est) == list(LOST)
    np.testing.assert_allclose(table.time_est, TICKS / 25, atol=0.02)


def test_folders_and_arrays_in_any_layout_agree(folder):
    save_images(folder / "shots", FRAMES)
    save_images(folder / "deep", 9000 + 7 * FRAMES.astype(np.uint16), "tif")
    (folder / "shots/notes.txt").write_text("day 2")
    np.save("grey", FRAMES)
    np.save("colour", np.stack([FRAMES] * 3).transpose(0, 3, 2, 1) / 255)
    assert "'notes.txt': not images" in run("retime", "shots", "out.csv")
    assert list(pd.read_csv("out.csv").file[9:11]) == ["Shot9.png", "Shot10.png"]
    assert pd.read_csv("out.csv").p_lost.equals(retimed("grey.npy", "--axes", "time,y,x").p_lost)
    for arguments in (["shots"], ["deep"], ["colour.npy", "--axes", "Color, x, y, time"]):
        assert list(retimed(*arguments).lost_est) == list(LOST)


def test_axes_also_turn_an_array_of_channels(folder):
    np.save("turned", pd.read_csv("log.csv").to_numpy().T)
    strode("retime", "turned.npy", "-o", "a.csv", "--model", "model", "--axes", "channel,time")
    strode("retime", "log.csv", "-o", "b.csv", "--model", "model")
    np.testing.assert_allclose(pd.read_csv("a.csv").time_est, pd.read_csv("b.csv").time_est)


def test_a_crop_reads_its_own_region_alone():
    np.save("two", np.concatenate([panning(np.arange(len(TICKS))), FRAMES], axis=2))
    assert not retimed("two.npy", "--axes", "time,y,x", "--crop", "0,0,64,48").lost_est.any()
    assert list(retimed("two.npy", "--axes", "time,y,x", "--crop", "64,0,64,48").lost_est) == list(LOST)


def test_a_table_brings_hints_and_its_cells_come_back():
    pd.DataFrame({"frame": [f"{tick:03}" for tick in TICKS], "stamp": 500 + TICKS / 160}).to_csv(
        "side.csv", index=False
    )
    run("retime", "in.mp4", "out.csv", "--table", "side.csv", "--anchors", "stamp", "--counter", "frame")
    table = pd.read_csv("out.csv", dtype={"frame": str})
    assert table.frame[7] == "007" and list(table.lost_est) == list(LOST)
    np.testing.assert_allclose(table.time_est, 500 + TICKS / 160)


def test_repeated_frames_are_filler_even_after_compression():
    shown = np.searchsorted(TICKS, np.arange(90), side="right") - 1
    encode("padded.mp4", FRAMES[shown])
    table = retimed("padded.mp4")
    assert list(np.flatnonzero(table.filler)) == [30, 60, 61] and not table.lost_est.any()
    run("resample", "padded.mp4", "even.mp4", "--to-rate", 25)
    assert list(np.flatnonzero(pd.read_csv("even.frames.csv").invented)) == [30, 60, 61]


@pytest.mark.parametrize(("name", "error"), [("timed.mkv", 0), ("timed.mp4", 4)])
def test_the_same_frames_are_written_at_their_recovered_times(name, error):
    run("resample", "in.mp4", name)
    frames, times = decode(name)
    np.testing.assert_allclose(times, TICKS / 25, atol=1e-3)
    assert np.abs(frames - decode("in.mp4")[0].astype(int)).mean() <= error
    assert "used 'container_time' as the stamps" in run("retime", name, "again.csv")


def test_a_steady_video_has_its_lost_frames_filled_better_than_by_a_fade():
    assert "90 frames at 25 Hz; 3 are invented" in run("resample", "in.mp4", "even.mkv", "--to-rate", 25)
    (frames, times), listing, truth = decode("even.mkv"), pd.read_csv("even.frames.csv"), panning([30])[0].astype(float)
    np.testing.assert_allclose(times, np.arange(90) / 25, atol=1e-3)
    assert listing[listing.invented].values[:, [0, 3, 4]].tolist() == [[30, 29, 30], [60, 58, 59], [61, 58, 59]]
    assert np.array_equal(frames[TICKS], decode("in.mp4")[0])
    assert np.abs(frames[30] - truth).mean() < 0.7 * np.abs(FRAMES[29:31].mean(0) - truth).mean()


def test_python_writes_frames_of_odd_size_and_never_over_the_input():
    model = Retimer.load("eyes")
    resample_video(model.infer(as_video(FRAMES[:, :47, :63]), rate=10), "odd.mp4")
    assert decode("odd.mp4")[0].shape == (len(TICKS), 47, 63)
    with pytest.raises(StrodeError, match="is an input"):
        resample_video(model.infer(Video("in.mp4")), "in.mp4")


def test_the_report_shows_frames(folder):
    run("retime", "in.mp4", "out.csv", "--report", "page.html")
    page = (folder / "page.html").read_text()
    assert page.count("<img") == 3 and "row 1 is frame 0" in page and "rows were hidden at" in page


@pytest.mark.parametrize(
    ("name", "options"),
    [("cut.mp4", {}), ("cut.mp4", {"movflags": "faststart"}), ("cut.mkv", {}), ("cut.avi", {"codec": "mpeg4"})],
)
def test_a_truncated_video_is_refused(folder, name, options):
    encode(name, FRAMES, **options)
    (folder / name).write_bytes((folder / name).read_bytes()[: (folder / name).stat().st_size * 3 // 4])
    result = strode("retime", name, "-o", "out.csv", "--model", "eyes")
    assert result.exit_code == 1 and f"{name} is truncated" in result.stderr and not (folder / "out.csv").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("retime sound.mp4", "no video stream"),
        ("retime text.mp4", "not a video"),
        ("retime absent.mp4", "cannot read"),
        ("retime mixed", "mixed sizes: Shot2.png is 40 by 48"),
        ("retime broken", "Shot1.png in broken is truncated"),
        ("retime in.mp4 --crop 10,10,60,20", "outside the frames"),
        ("retime in.mp4 --crop 1,2,3", "four whole numbers"),
        ("retime in.mp4 --columns a", "use --crop"),
        ("retime in.mp4 --table log.csv", "200 rows for 87 frames"),
        ("retime in.mp4 --model model", "fitted on a table"),
        ("retime log.csv --model eyes", "fitted on frames"),
        ("retime log.csv --crop 0,0,9,9", "applies to frames"),
        ("retime frames.npy --axes sequence,time,y,x", "names 4 axes"),
        ("retime frames.npy --axes time,y,z", "--axes must name"),
        ("resample in.mp4", "end its name in .mp4"),
        ("forecast in.mp4 --steps 1", "cannot continue a video"),
    ],
)
def test_bad_input_is_named(folder, arguments, cause):
    with wave.open("sound.mp4", "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    (folder / "text.mp4").write_text("not a film")
    np.save("frames", FRAMES)
    save_images(folder / "mixed", [*FRAMES[:2], FRAMES[2, :, :40]])
    save_images(folder / "broken", FRAMES[:3])
    (folder / "broken/Shot1.png").write_bytes((folder / "broken/Shot1.png").read_bytes()[:500])
    result = strode(*arguments.split(), "-o", "out.csv")
    assert result.exit_code == 1 and cause in result.stderr and not (folder / "out.csv").exists()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    assert "`video` extra" in strode("retime", "in.mp4", "-o", "out.csv").stderr


def refusal_or_notes(source):
    result = strode("retime", source, "-o", "out.csv", "--model", "eyes")
    assert result.exit_code == 0 or result.stderr.count("\n") == 1
    return result.output


@pytest.mark.parametrize("name", ["bad.mkv", "bad.ts", "bad.h264", "bad.flv"])
@pytest.mark.parametrize("harm", ["zeroed", "cut"])
def test_damage_that_the_decoder_steps_over_is_named(folder, name, harm):
    encode(name, FRAMES)
    assert "damaged" not in run("retime", name, "out.csv")
    content = (folder / name).read_bytes()
    start, length = len(content) // 2, len(content) // 15
    zeroed = content[:start] + bytes(length) + content[start + length :]
    (folder / name).write_bytes(zeroed if harm == "zeroed" else content[: len(content) * 97 // 100])
    assert re.search("truncated|damaged", refusal_or_notes(name))


def test_an_flv_cut_between_frames_is_refused(folder):
    encode("cut.flv", FRAMES)
    with av.open("cut.flv") as container:
        last = max(packet.pos for packet in container.demux(video=0) if packet.size)
    (folder / "cut.flv").write_bytes((folder / "cut.flv").read_bytes()[:last])
    assert "truncated: it should have" in refusal_or_notes("cut.flv") and not (folder / "out.csv").exists()


def test_a_variable_rate_is_named_and_the_usual_step_gives_seconds():
    steps = np.where(np.arange(len(FRAMES)) < 10, 1 / 60, 1 / 15)
    write_video(Path("slow.mp4"), np.stack([FRAMES] * 3, -1), np.cumsum(steps), 60, Fraction(1))
    assert Video("slow.mp4").rate == pytest.approx(15) and "times are uneven" in refusal_or_notes("slow.mp4")


def test_a_bare_stream_that_states_no_rate_gives_no_seconds():
    encode("bare.mjpeg", FRAMES, 60, "mjpeg", pixels="yuvj420p")
    assert Video("bare.mjpeg").rate is None


def test_deep_pixels_keep_their_contrast_beside_a_hot_one(folder):
    deep = 100 + 2 * FRAMES.astype(np.uint16)
    deep[:, 5, 5] = 65535
    encode("deep.mkv", deep, codec="ffv1", pixels="gray16le")
    first, *rest = map(Image.fromarray, deep)
    first.save("stack.TIF", save_all=True, append_images=rest)
    for source in ("deep.mkv", "stack.TIF"):
        assert list(retimed(source).lost_est) == list(LOST)
    for share in (0.5, 0.77, 0.99):
        (folder / "cut.tif").write_bytes((folder / "stack.TIF").read_bytes()[: int(share * deep.nbytes)])
        assert "cut.tif is truncated" in refusal_or_notes("cut.tif")


@pytest.mark.parametrize("names", [["0.0", "0.04", "0.12", "0.2", "1"], ["c1.9", "c1.10", "c1.11", "c2.1"], ["a", "b"]])
def test_images_are_ordered_by_the_numbers_in_their_names(folder, names):
    (folder / "shots").mkdir()
    for name in names:
        Image.fromarray(FRAMES[0]).save(f"shots/{name}.png")
    assert list(Video("shots").table.file) == [f"{name}.png" for name in names]


@pytest.mark.parametrize("stray", ["background.png", "Shot1.jpg", "dark1.png"])
def test_an_image_of_another_series_is_named(folder, stray):
    save_images(folder / "shots", FRAMES[:3])
    Image.fromarray(FRAMES[0]).save(f"shots/{stray}")
    assert stray in refusal_or_notes("shots")


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_a_turned_or_mirrored_video_is_written_as_it_is_shown(degrees, mirrored):
    def turn(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    encode("phone.mp4", FRAMES, prepare=turn)
    run("resample", "phone.mp4", "shown.mp4")
    shown = np.rot90(FRAMES, degrees // 90, (1, 2))[:, :, :: -1 if mirrored else 1]
    assert np.abs(decode("shown.mp4")[0] - shown.astype(int)).mean() < 5
    with av.open("shown.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3) ** (-1 if degrees % 180 else 1)


def test_a_lossless_video_keeps_the_shape_of_its_pixels():
    pictures = np.random.default_rng(0).integers(0, 256, (5, 21, 33, 3), np.uint8)
    write_video(Path("wide.mkv"), pictures, np.arange(5) / 25, 25, Fraction(4, 3))
    with av.open("wide.mkv") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)
        written = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    np.testing.assert_array_equal(written, pictures)


def test_images_read_as_a_table_get_a_pointer_to_axes():
    np.save("frames", FRAMES)
    assert "--axes time,y,x" in read_stream(Path("frames.npy"), ReadOptions()).notes[-1]


def encode_at(name, seconds, stated, tick=Fraction(1, 1000), **options):
    with av.open(name, "w") as container:
        stream = container.add_stream("libx264", stated, options)
        stream.height, stream.width = FRAMES.shape[1:]
        stream.time_base = stream.codec_context.time_base = tick
        for picture, time in zip(FRAMES, seconds, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, "gray")
            frame.pts, frame.time_base = round(time / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


@pytest.mark.parametrize(("stated", "kept"), [(25, 30), (25, 24), (30, 29.7), (200, 240)])
def test_a_stated_rate_gives_way_to_the_frames_own_times(stated, kept):
    encode_at("off.mkv", TICKS / kept, stated)
    assert Video("off.mkv").rate == pytest.approx(kept, rel=3e-3)


@pytest.mark.parametrize("rate", [30_000 / 1001, 60, 240, 400, 600, 1000])
@pytest.mark.parametrize("loss", [0, 0.3, 0.6])
def test_rounding_and_lost_frames_leave_a_stated_rate_alone(rate, loss):
    assert kept_rate(rate, np.diff(np.round(lossy_ticks(2000, loss) / rate, 3)), 1e-3) == rate


def test_an_avi_with_b_frames_has_its_times_in_order():
    encode_at("b.avi", TICKS / 25, 25, Fraction(1, 25), bf="3")
    video = Video("b.avi")
    np.testing.assert_allclose(np.diff(video.table.container_time), np.diff(TICKS) / 25)
    assert video.rate == 25


def test_the_list_of_frames_has_the_prefix_and_the_tables_columns():
    pd.DataFrame({"frame": TICKS + 100, "label": "007"}).to_csv("side.csv", index=False)
    for _ in ("written", "replaced"):
        run("resample", "in.mp4", "even.mp4", "--to-rate", 25, "--table", "side.csv", "--prefix", "new_")
    listing = pd.read_csv("even.frames.csv", dtype=str, keep_default_na=False)
    assert list(listing)[:3] == ["frame", "new_time_est", "new_invented"]
    assert listing[["frame'", "label"]][29:32].values.tolist() == [["129", "007"], ["", ""], ["131", "007"]]
