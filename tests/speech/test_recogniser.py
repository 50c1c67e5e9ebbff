"""Training and using a recogniser, from Python and from the command line."""

import copy
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from command import strode
from voices import append, kaldi_folder, spoken

from strode.io.model_file import read_model, write_model
from strode.speech import Recogniser, batches, settings, training
from strode.speech.examples import Split
from strode.speech.features import LogMel
from strode.speech.stream import Steps
from strode.training.state import TrainingState


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, data_folder):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(settings.SIZES, "small", settings.Size(2, 4, 1e-2, {"strode": 24}))
    shutil.copy(data_folder / "format1-speech.safetensors", "saved")
    kaldi_folder(Path("test"), 6, seed=1)


def test_training_learns_the_words():
    append(kaldi_folder(Path("train"), 40) / "text", "lost LOW")
    trained = strode("speech", "train", "train", "-o", "model", "--epochs", 90)
    assert "Validation: WER 0.00%" in trained.stdout
    assert "left out 1 for no line in wav.scp: lost" in trained.stderr
    assert strode("speech", "transcribe", "model", "test", "-o", "heard").exit_code == 0
    assert Path("heard").read_text() == Path("test/text").read_text()
    assert strode("speech", "score", "test", "heard").stdout.startswith("WER 0.00%")


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]
)
@pytest.mark.parametrize("model", settings.MODELS)
def test_a_saved_model_gives_the_same_words(model, device):
    recogniser = Recogniser(model, lookahead_ms=40, device=device).fit("test", epochs=1)
    recogniser.save("model")
    heard = recogniser.transcribe("test")
    assert any(heard.values())
    assert Recogniser.load("model").transcribe("test") == heard


@pytest.mark.parametrize(("interrupted", "updates_left"), [("Training the teacher", 8), ("Training", 2)])
def test_an_interrupted_training_resumes_to_the_same_model(monkeypatch, interrupted, updates_left):
    def interrupt(stage, done):
        if stage == interrupted and done > 0.7:
            raise KeyboardInterrupt

    def record(stage, done):
        resumed.extend([done] * stage.startswith("Training"))

    monkeypatch.setattr(training, "UPDATES_PER_CHECK", 2)
    monkeypatch.setattr(batches, "BATCH", 3)
    resumed = []
    Recogniser(base="rtn").fit("test", epochs=3).save("whole")
    with pytest.raises(KeyboardInterrupt):
        Recogniser(base="rtn", progress=interrupt).fit("test", epochs=3, checkpoint="state")
    Recogniser(base="rtn", progress=record).fit("test", epochs=3, checkpoint="state").save("resumed")
    assert len(resumed) == updates_left
    assert Path("resumed").read_bytes() == Path("whole").read_bytes()
    assert "other data or settings" in strode("speech", "train", "test", "-o", "m", "--checkpoint", "state").stderr


@pytest.fixture
def released(data_folder, monkeypatch):
    """The arrays of a checkpoint that commit 003dd48 wrote after 2 of its 4 updates. A copy is at `state`."""
    monkeypatch.setitem(settings.SIZES, "small", settings.Size(2, 2, 1e-2, {"strode": 8}))
    monkeypatch.setattr(training, "UPDATES_PER_CHECK", 2)
    # The real fingerprint hashes features, whose rounding differs between machines.
    monkeypatch.setattr(Split, "fingerprint", lambda _: "voices")
    shutil.copy(data_folder / "format1-speech.checkpoint", "state")
    return read_model(Path("state"), "checkpoint")[1]


def test_a_format_1_checkpoint_is_taken_up_whole_and_goes_on(released, monkeypatch):
    def resumed(stage, networks, optimiser, resume=TrainingState.resumed):
        state = resume(stage, networks, optimiser)
        taken.append(copy.deepcopy((state.stage(networks, optimiser), networks[0])))
        return state

    def numbered(module):
        return sorted(module.parameters(), key=lambda parameter: parameter.ndim <= 1)

    monkeypatch.setattr(TrainingState, "resumed", resumed)
    taken, reports = [], []
    recogniser = Recogniser(progress=lambda *report: reports.append(report)).fit("test", epochs=4, checkpoint="state")
    [(stage, student)] = taken
    numbers = {parameter: number for number, parameter in enumerate(numbered(student))}
    for key, expected in released.items():
        part, _, name = key.partition("/")
        if part.isdigit():
            found = stage.arrays[f"{numbers[numbered(student.network)[int(part)]]}/{name}"]
        else:
            [found] = [array for other, array in stage.arrays.items() if other.replace("network.", "") == key]
        np.testing.assert_array_equal(found, expected, strict=True)
    bases = [array for key, array in stage.arrays.items() if key.endswith(("/left", "/right"))]
    assert bases and all(np.array_equal(basis, np.eye(len(basis))) for basis in bases)
    assert stage.counts == {"step": 2, "stale": 0, "best_loss": pytest.approx(9.35654)}
    assert [done for name, done in reports if name == "Training"] == [0.75, 1.0]
    weights = recogniser._fitted()[0].state_dict()
    moved = [np.abs(weights[name].numpy() - released[f"now/0.{name}"]).max() for name in weights]
    # Two updates, each at a learning rate near 1e-3.
    assert 0 < np.median(moved) <= max(moved) < 3e-3


@pytest.mark.parametrize("options", ["--epochs 5", "--epochs 4 --seed 1", "--epochs 4 --model rnn", ""])
def test_a_format_1_checkpoint_of_other_settings_is_refused(released, options):
    before = Path("state").read_bytes()
    result = strode("speech", "train", "test", "-o", "model", "--checkpoint", "state", *options.split())
    assert "other data or settings" in result.stderr and Path("state").read_bytes() == before


def test_a_format_1_checkpoint_of_the_default_length_goes_on_by_default(released, monkeypatch):
    monkeypatch.setattr("strode.speech.recogniser.usual_epochs", lambda _: 3)
    saved = read_model(Path("state"), "checkpoint")[0]
    write_model(Path("state"), saved | {"job": saved["job"].replace(" 4,", " 3000,")}, released)
    reports = []
    Recogniser(progress=lambda *report: reports.append(report)).fit("test", checkpoint="state")
    assert [done for stage, done in reports if stage == "Training"] == [1.0]


def test_a_format_1_model_still_gives_its_outputs(data_folder):
    """These files stand for a model that a user has saved. Never regenerate them."""
    stored, (network, _) = np.load(data_folder / "format1-speech.npz"), Recogniser.load("saved")._fitted()
    stream = Recogniser.load("saved").stream()
    for _ in range(2):
        assert [word.text for word in stream.feed(stored["samples"]) + stream.finish()] == ["RISE", "LOW", "FALL"]
    frames = LogMel(16_000).frames(stored["samples"] / 32_768)
    np.testing.assert_allclose(Steps(network, stream._past).hear(frames).exp(), stored["softmax"], atol=1e-3)


def test_audio_files_of_any_kind_are_transcribed_and_bad_ones_named():
    soundfile.write("my take.flac", spoken("FALL HIGH", 44_100)[:, None] * [1, 1], 44_100)
    Path("empty.wav").touch()
    result = strode("speech", "transcribe", "saved", "my take.flac", "empty.wav", "gone.wav", "-o", "heard")
    assert Path("heard").read_text() == "my_take FALL HIGH\n"
    assert "1 for empty audio: empty" in result.stderr and "1 for missing audio: gone" in result.stderr
    assert result.exit_code == 1 and "2 of 3 could not be transcribed" in result.stderr


@pytest.mark.parametrize("kind", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "OGG"])
def test_a_truncated_file_gives_its_first_words_and_a_note(kind):
    for name in ("whole.wav", "cut.wav"):
        soundfile.write(name, spoken("FALL HIGH " * 12, 16_000), 16_000, format=kind)
    os.truncate("cut.wav", Path("cut.wav").stat().st_size * 3 // 4)
    result = strode("speech", "transcribe", "saved", "whole.wav", "cut.wav", "-o", "heard")
    assert result.exit_code == 0 and "1 may lack words, since the audio file is cut short: cut." in result.stderr
    assert "cut FALL HIGH" in Path("heard").read_text()


@pytest.mark.parametrize(("name", "line"), [("segments", "a u01 0 -1\nb gone 0 1\n"), ("text", "gone FALL\n")])
def test_an_utterance_with_no_recording_fails_the_command(name, line):
    Path("test/text").unlink()
    Path("test", name).write_text(line)
    result = strode("speech", "transcribe", "saved", "test", "-o", "heard")
    assert result.exit_code == 1 and "1 for no line in wav.scp" in result.stderr and Path("heard").read_text()


def test_the_figure_names_a_truncated_file():
    os.truncate("test/u02.wav", Path("test/u02.wav").stat().st_size - 100)
    assert "cut short: u02" in strode("speech", "postdict", "saved", "test/u02.wav", "-o", "figure.svg").stderr


def test_training_names_a_truncated_file():
    os.truncate("test/u02.wav", Path("test/u02.wav").stat().st_size - 100)
    assert "cut short: u02" in strode("speech", "train", "test", "-o", "model", "--epochs", 1).stderr


def test_scoring_counts_what_is_missing():
    Path("said").write_text("a one two\nb three\nc four\n")
    Path("heard").write_text("z nine\nb\na ONE too more\n")
    result = strode("speech", "score", "said", "heard")
    assert "on 4 words: 1 substituted, 2 deleted, 1 inserted" in result.stdout
    assert "all deleted: c" in result.stderr and "not scored: z" in result.stderr


def test_the_figure():
    shutil.copy("test/u01.wav", "$a_{$.wav")
    assert strode("speech", "postdict", "saved", "$a_{$.wav", "-o", "figure.svg", "--at", 0.25).exit_code == 0
    assert "step that ends at 0.28 s" in Path("figure.svg").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train test -o out --model hmm", "must be one of"),
        ("train test -o out --model dnn --base rtn", "--base is for"),
        ("train test -o out --lookahead-ms 100", "multiple of 40"),
        ("train test -o out --epochs 0", "--epochs"),
        ("train test -o out --microphone ref", "CHiME"),
        ("train test -o test/text", "never overwritten"),
        ("train test/u00.wav -o out", "no transcripts"),
        ("train nowhere -o out", "no folder nowhere"),
        ("transcribe saved test -o test/u03.wav", "name of an audio file"),
        ("transcribe saved test -o saved", "never overwritten"),
        ("transcribe saved gone.wav -o out", "missing audio"),
        ("transcribe test/text test -o out", "not a Strode model"),
        ("score test/text gone", "no such file"),
        ("postdict saved test -o out", ".png"),
        ("postdict saved test -o out.png --at 9", "--at must be"),
        ("postdict saved test -o out.png --utterance u9", "no utterance u9"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(arguments, message):
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    result = strode("speech", *arguments.split())
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
