"""Kaldi and CHiME layouts, and reading their audio."""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from voices import append, kaldi_folder, spoken

from strode import StrodeError
from strode.speech import score
from strode.speech.audio import opened
from strode.speech.corpora.chime import normalise
from strode.speech.corpora.corpus import Utterance, predecessors
from strode.speech.corpora.opening import open_corpus
from strode.speech.examples import read_examples, split_by_speaker, utterance_frames
from strode.support.progress import silent

RAMP = np.arange(32_000, dtype=np.int16)
REUSING_THE_FOLDER = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def samples(utterance):
    with opened(utterance) as sound:
        return np.concatenate(list(sound.blocks)) * 32_768


def test_segments_are_read_alone_and_from_the_working_directory():
    soundfile.write("a long one.flac", np.column_stack([RAMP, 0 * RAMP]), 16_000)
    Path("data").mkdir()
    append(Path("data/wav.scp"), "rec a long one.flac")
    append(Path("data/segments"), "mixed rec 0.5 0.75", "left rec 1.5 -1 0", "over rec 1.9 2.2 0")
    mixed, left, over = map(samples, open_corpus([Path("data")]).utterances)
    np.testing.assert_array_equal(mixed, RAMP[8_000:12_000] / 2)
    np.testing.assert_array_equal(left, RAMP[24_000:])
    np.testing.assert_array_equal(over, RAMP[30_400:])


def test_lists_as_people_save_them():
    clean = open_corpus([kaldi_folder(Path("data"), 3)])
    for name in ("wav.scp", "text", "utt2spk"):
        lines = Path("data", name).read_text().replace(" ", " \t").splitlines()
        Path("data", name).write_bytes(("\r\n" + "  \r\n\r\n".join(lines)).encode("utf-8-sig"))
    assert open_corpus([Path("data")]).utterances == clean.utterances


def test_a_piped_command_is_refused_and_not_run():
    append(kaldi_folder(Path("data"), 2) / "wav.scp", "piped touch ran |")
    with pytest.raises(StrodeError, match="piped is a piped command"):
        open_corpus([Path("data")])
    assert not Path("ran").exists()


def test_every_unusable_utterance_is_named_and_counted():
    data = kaldi_folder(Path("data"), 3)
    Path("nothing.wav").touch()
    Path("prose.wav").write_text("not audio")
    soundfile.write("header.wav", np.zeros(0), 16_000)
    soundfile.write("nan.wav", np.full(9000, np.nan), 16_000, "FLOAT")
    soundfile.write("hour.wav", np.zeros(61 * 4_000), 4_000)
    files = ["absent", "nothing", "header", "prose", "nan", "hour"]
    segments = {"backwards": "u00 0.3 0.1", "late": "u00 50 51", "blip": "u00 0 0.03", "wordy": "u00 0 0.2"}
    segments |= {"orphan": "u99 0 1", **{name: f"{name} 0 -1" for name in [*files, "u00", "u01", "u02"]}}
    append(data / "wav.scp", *(f"{name} {name}.wav" for name in files))
    append(data / "segments", *(f"{name} {rest}" for name, rest in segments.items()), "untranscribed u00 0 0.3")
    append(data / "text", *(f"{name} LOW LOW LOW" for name in [*segments, "unlisted"] if not name.startswith("u0")))
    corpus = open_corpus([data])
    examples, _ = read_examples(corpus, silent)
    assert [example.utterance.name for example in examples] == ["u00", "u01", "u02"]
    notes = "\n".join(corpus.omissions.notes())
    for expected in [
        "1 for a segment that ends before it starts: backwards",
        "1 for missing audio: absent",
        "2 for empty audio: nothing (nothing.wav), header",
        "1 for a transcript too long for its audio: wordy (needs 5 steps of 40 ms, and has 4)",
        *(f": {name}" for name in ["prose", "nan", "hour", "late", "blip", "orphan", "untranscribed", "unlisted"]),
    ]:
        assert expected in notes


@pytest.mark.parametrize("rate", [22_050, 48_000])
def test_other_rates_and_stereo_give_the_same_features(rate):
    soundfile.write("plain.wav", spoken("RISE FALL"), 16_000)
    soundfile.write("other.flac", spoken("RISE FALL", rate)[:, None] * [1.5, 0.5], rate)
    plain, other = (utterance_frames(Utterance("name", Path(file))) for file in ("plain.wav", "other.flac"))
    assert (plain - other)[plain > 20].abs().max() < 0.2


def test_validation_speakers_are_never_trained_on():
    examples, _ = read_examples(open_corpus([kaldi_folder(Path("data"), 12)]), silent)
    training, validation, notes = split_by_speaker(examples)
    trained, held = ({example.utterance.speaker for example in part.examples} for part in (training, validation))
    assert (len(trained), len(held), len(trained | held), notes) == (4, 1, 5, [])
    assert "held-out utterances" in split_by_speaker(examples[:2])[2][0]


def test_context_is_only_what_had_ended():
    spans = [(4, 6), (0, 5), (1, 2), (6, 7)]
    talk = [Utterance("name", Path("a"), conversation="one", start=start, end=end) for start, end in spans]
    other = Utterance("name", Path("b"), conversation="two", start=9, end=10)
    assert predecessors([*talk, other], 2) == [[2], [], [], [2, 0], []]


def chime(version, entries=None):
    def clock(seconds):
        times = {name: f"0:00:{seconds + shift:05.2f}" for name, shift in [("original", 0), ("P05", 0), ("U02", 0.25)]}
        return times if version == 5 else times["original"]

    def entry(words, start, end):
        times = {"start_time": clock(start), "end_time": clock(end)}
        return {"session_id": "S02", "speaker": "P05", "ref": "U02", "location": "kitchen", "words": words, **times}

    unspoken = {key: value for key, value in entry("[noise]", 0, 1).items() if key != "speaker"}
    usual = [entry("Mm-hmm, it's [laughs] HOT!", 0.5, 1), entry("[redacted]", 1, 2), entry("No.", 1.5, 1.2), unspoken]
    for part in ("audio", "transcriptions"):
        Path("CHiME", part, "dev").mkdir(parents=True, exist_ok=True)
    Path("CHiME/transcriptions/dev/S02.json").write_text(json.dumps(usual if entries is None else entries))
    soundfile.write("CHiME/audio/dev/S02_P05.wav", np.column_stack([RAMP, RAMP]), 16_000)
    soundfile.write("CHiME/audio/dev/S02_U02.CH1.wav", -RAMP, 16_000)
    return Path("CHiME/audio/dev")


@pytest.mark.parametrize(("version", "array_start"), [(5, 12_000), (6, 8_000)])
def test_chime(version, array_start):
    part = chime(version)
    corpus = open_corpus([part])
    (worn,), (array,) = corpus.utterances, open_corpus([part], "ref").utterances
    assert (worn.name, worn.words) == ("P05_S02-0000050-0000100", ("mmhmm", "it's", "[laughs]", "hot"))
    np.testing.assert_array_equal(samples(worn), RAMP[8_000:16_000])
    np.testing.assert_array_equal(samples(array), -RAMP[array_start : array_start + 8_000])
    assert open_corpus([part], "U02").utterances == [array]
    assert [*corpus.omissions.by_cause] == ["being redacted", "a segment that ends before it starts", "a missing field"]
    assert score(part, {array.name: "mmhmm it's not"}).wer == 1 / 3


def test_chime_text():
    assert normalise('"So - [inaudible 0:00:58.96]  ye-; what?"') == ("so", "[inaudible]", "ye-", "what")


def read_and_counted(folder, lines):
    """The corpus, in which each of so many entries must be used or counted."""
    corpus = open_corpus([folder])
    assert len(corpus.utterances) + sum(map(len, corpus.omissions.by_cause.values())) == lines
    for utterance in corpus.utterances:
        with suppress(StrodeError):
            assert utterance_frames(utterance).isfinite().all()
    return corpus


SPANS = st.lists(st.lists(st.integers(0, 200), min_size=2, max_size=2, unique=True), max_size=4, unique_by=tuple)
"""Starts and ends, in hundredths of a second. Some run backwards."""


def assert_holds_the_forward_spans(corpus, spans):
    expected = [RAMP[160 * start : 160 * end] for start, end in spans if start < end]
    for utterance, stretch in zip(corpus.utterances, expected, strict=True):
        np.testing.assert_array_equal(samples(utterance), stretch)


FIELDS = st.sampled_from(
    ["rec", "0", "0.5", "-1", "1e308", "nan", "1,5", "٣", "|", "a.wav", "x" * 300, "\0", "\x85", ""]
)


@REUSING_THE_FOLDER
@given(st.lists(st.lists(FIELDS, min_size=2, max_size=3), max_size=3), FIELDS)
def test_any_kaldi_lists_are_read_or_refused(segments, source):
    soundfile.write("a.wav", RAMP, 16_000)
    Path("wav.scp").write_text(f"rec a.wav\n0 {source}\n")
    Path("segments").write_text(
        "".join(f"u{n} {'rec' if n else 0} {' '.join(rest)}\n" for n, rest in enumerate(segments))
    )
    with suppress(StrodeError):
        read_and_counted(Path(), len(segments))


@REUSING_THE_FOLDER
@given(SPANS, st.sampled_from([" ", "\t", "  "]))
def test_any_valid_kaldi_segments_give_their_samples(spans, space):
    soundfile.write("a.wav", RAMP, 16_000)
    Path("wav.scp").write_text("rec a.wav\n")
    lines = [f"u{n} rec {start / 100} {end / 100}\n" for n, (start, end) in enumerate(spans)]
    Path("segments").write_text("".join(lines).replace(" ", space))
    assert_holds_the_forward_spans(read_and_counted(Path(), len(spans)), spans)


CLOCKS = st.sampled_from(["0:00:00.5", "0:0:1", "999:99:99.", "1:2", "", None, 1.5, ["0:00:01"]])
TIMES = CLOCKS | st.dictionaries(st.sampled_from(["original", "U02"]), CLOCKS)
LABELS = st.sampled_from(["../x", "", 5, None])
ENTRIES = {"session_id": st.just("S02") | LABELS, "speaker": st.just("P05") | LABELS, "words": st.text() | LABELS}


@REUSING_THE_FOLDER
@given(
    st.lists(st.fixed_dictionaries({**ENTRIES, "start_time": TIMES}, optional={"end_time": TIMES}), max_size=4), SPANS
)
def test_any_chime_entries_are_read_or_counted_and_spoil_no_valid_one(entries, spans):
    said = {"session_id": "S02", "speaker": "P06", "words": "Yes."}
    valid = [said | {"start_time": f"0:00:{start / 100}", "end_time": f"0:00:{end / 100}"} for start, end in spans]
    part = chime(6, entries + valid)
    soundfile.write(part / "S02_P06.wav", RAMP, 16_000)
    corpus = read_and_counted(part, len(entries) + len(spans))
    corpus.utterances = [utterance for utterance in corpus.utterances if utterance.speaker == "P06"]
    assert_holds_the_forward_spans(corpus, spans)
