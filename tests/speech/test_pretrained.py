"""Streaming and adapting a frozen recogniser. Here it is tiny, and its weights are random."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch
import transformers
from command import strode
from recognisers import tiny_recogniser
from torch.nn import functional
from voices import spoken

from strode.io.model_file import read_model
from strode.speech import PretrainedRecogniser, Recogniser
from strode.speech.corpora.opening import open_corpus
from strode.speech.pretrained import adaptation, clips, encoder, recogniser
from strode.speech.pretrained.adapter import SHIPPED, Adapter
from strode.speech.pretrained.encoder import CHUNK, POSTDICTED, REVISED, Encoder, Future
from strode.speech.pretrained.frontend import Frontend, Moments
from strode.speech.pretrained.generator import GENERATED, Constant, Generator
from strode.speech.pretrained.loading import load_frozen
from strode.speech.pretrained.waiting import CUES, Range, examples
from strode.speech.pretrained.words import LONGEST_WORD, Alphabet, Hypothesis, Release, fixed_wait
from strode.support.progress import silent
from strode.support.tensors import tensors_of
from strode.training.budget import Budget

SPEECH = spoken("LOW HIGH RISE FALL RISE LOW FALL HIGH HIGH")
LARGE_DESIGN = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
SYMBOLS = "_|ABC"
ALPHABET = Alphabet(["", "", "A", "B", "C"], 1)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a model, another, some audio, and the first model's adapter. Training is cut short throughout."""
    folder = tmp_path_factory.mktemp("pretrained")
    tiny_recogniser(folder / "model")
    tiny_recogniser(folder / "other", seed=1, **LARGE_DESIGN, num_conv_pos_embeddings=15)
    (folder / "audio").mkdir()
    for index in range(4):
        soundfile.write(folder / "audio" / f"{index}.wav", np.roll(SPEECH, 7_000 * index), 16_000)
    with pytest.MonkeyPatch.context() as patch:
        for module in (adaptation, clips, recogniser):
            patch.setattr(module, "SEGMENT", 5)
        patch.setattr(adaptation, "DISTILLATION", replace(adaptation.DISTILLATION, check_every=5, warm_up=1))
        for name, value in {"ROUNDS": 2, "STREAMS": 2, "PREDICTION_STEPS": 3, "RANGE_STEPS": 5}.items():
            patch.setattr(adaptation, name, value)
        result = strode("speech", "adapt", folder / "model", folder / "audio", "-o", folder / "adapter")
        assert "differ from the offline model's" in result.stdout
        yield folder


@pytest.fixture(autouse=True)
def here(made, tmp_path, monkeypatch):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def adapted(made):
    return Recogniser.load(made / "model", adapter=made / "adapter")


def heard(stream, samples, piece=10**6):
    pieces = (samples[start : start + piece] for start in range(0, len(samples), piece))
    return [word for part in pieces for word in stream.feed(part)] + stream.finish()


@pytest.mark.parametrize("name", ["model", "other"])
def test_one_chunk_gives_what_transformers_gives(name):
    frozen = load_frozen(name)
    # So quiet that the norms' epsilons count.
    samples = SPEECH[: Frontend(frozen).samples_in(CHUNK)] / 300 + 1e-4
    inputs = transformers.Wav2Vec2FeatureExtractor()(samples, sampling_rate=16_000, return_tensors="pt")
    [chunk] = Frontend(frozen).chunks(samples, last=True)
    logits = Encoder(frozen.model).advance(None, chunk[None]).logits
    torch.testing.assert_close(logits, frozen.model(**inputs).logits, atol=2e-3, rtol=0)


@pytest.mark.parametrize("name", ["model", "other"])
def test_a_revised_window_and_a_real_future_give_the_offline_logits(name, monkeypatch):
    frozen = load_frozen(name)
    features = torch.randn(1, REVISED + CHUNK + GENERATED, 16)
    passes = Encoder(frozen.model)
    window = None
    for chunk in features[:, :-GENERATED].split(CHUNK, 1):
        window = passes.advance(window, chunk)
    torch.testing.assert_close(window.logits[0], passes.offline(features[0, :-GENERATED]), atol=1e-4, rtol=0)
    monkeypatch.setattr(encoder, "POSTDICTED", REVISED + CHUNK)
    logits = passes.postdict(window, Future(features[:, -GENERATED:], torch.zeros(1, 2, GENERATED, 16)))
    torch.testing.assert_close(logits[0], passes.offline(features[0])[:-GENERATED], atol=1e-4, rtol=0)


def test_the_cache_holds_each_earlier_frame_once():
    """In one layer, keys depend on nothing but features, which reach less far than the revised frames."""
    frozen = load_frozen(str(tiny_recogniser(Path("shallow"), num_hidden_layers=1)))
    features = torch.randn(1, 9 * CHUNK + 3, 16)
    passes = Encoder(frozen.model)
    window = None
    for chunk in features.split(CHUNK, 1):
        window = passes.advance(window, chunk)
    torch.testing.assert_close(window.logits[0], passes.offline(features[0])[-REVISED - 3 :], atol=1e-4, rtol=0)


def test_running_moments_are_those_of_everything_so_far():
    values = torch.randn(5, 40, 3) + torch.arange(5)[:, None, None]
    moments = Moments()
    for part in values:
        moments.add(part)
    torch.testing.assert_close((moments.variance, moments.mean), torch.var_mean(values, (0, 1), correction=0))


@pytest.mark.parametrize("name", ["model", "other"])
def test_later_audio_never_changes_what_was_given(name):
    loaded = Recogniser.load(name, adapter="adapter" if name == "model" else "none")
    whole = heard(loaded.stream(), SPEECH)
    time = whole[len(whole) // 2].time
    changed = SPEECH.copy()
    changed[round(time * 16_000) :] = np.random.default_rng(0).uniform(-1, 1, len(SPEECH) - round(time * 16_000))
    early = [word for word in whole if word.time <= time]
    other = heard(loaded.stream(), changed)
    assert len(early) > 3 and other != whole
    assert [word for word in other if word.time <= time] == early
    assert loaded.stream().feed(SPEECH[: round(time * 16_000)]) == early


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_the_size_of_the_pieces_changes_nothing(adapted, rate):
    samples = soxr.resample(SPEECH, 16_000, rate)
    stream = adapted.stream(rate)
    assert heard(stream, samples) == heard(stream, samples, 777) != []


@pytest.mark.parametrize("length", [0, 399, 400, 5_200])
def test_the_shortest_audio_is_heard_as_it_is_offline(adapted, length):
    samples = SPEECH[2_000 : 2_000 + length]
    frozen = adapted._frozen
    chunks = Frontend(frozen).chunks(samples, last=True)
    units = [unit for chunk in chunks for unit in Encoder(frozen.model).offline(chunk).argmax(-1).tolist()]
    plain = Recogniser.load("model", adapter="adapter", wait_ms=640)
    assert [word.text for word in heard(plain.stream(), samples)] == [it.text for it in frozen.alphabet.spell(units)]


def test_what_a_stream_holds_does_not_grow(adapted):
    def size():
        window = stream._decoding._window
        tensors = [window.features, window.logits, *window.keys, *window.values, *window.states]
        return sum(tensor.untyped_storage().nbytes() for tensor in tensors)

    stream = adapted.stream()
    stream.feed(np.tile(SPEECH, 3))
    before = size()
    stream.feed(np.tile(SPEECH, 3))
    assert size() == before and stream._decoding.hypothesis.heard > 3 * encoder.CACHED
    assert len(stream._decoding.hypothesis.units) <= LONGEST_WORD + REVISED + 2 * CHUNK
    assert len(stream._frontend._waiting) < stream._frontend.samples_in(CHUNK)


def test_a_long_silence_leaves_no_trace_and_the_times_run_on():
    loaded = Recogniser.load("model", adapter="adapter")
    frozen = loaded._frozen
    silence = np.zeros(CHUNK * 320, np.float32)
    logits = Encoder(frozen.model).offline(torch.cat([*Frontend(frozen).chunks(np.tile(silence, 4))]))
    frozen.model.lm_head.bias[0] += (logits.max(-1).values - logits[:, 0]).max() + 0.5
    short, long = (heard(loaded.stream(), np.append(np.tile(silence, count), SPEECH)) for count in (4, 24))
    assert short and [word.text for word in long] == [word.text for word in short]
    np.testing.assert_allclose([word.time for word in long], [word.time + 20 * 0.32 for word in short])


def test_a_longer_wait_gives_words_later():
    def mean_time(wait_ms, adapter):
        words = heard(Recogniser.load("model", adapter=adapter, wait_ms=wait_ms).stream(), SPEECH)
        return np.mean([word.time for word in words])

    for adapter in ("adapter", "none"):
        assert mean_time(0, adapter) + 0.3 < mean_time(640, adapter)


def revised(hypothesis, frames):
    """Gives it one more chunk, where `frames` has a symbol for each frame of the window, or for its first few."""
    length = min(hypothesis.heard, REVISED) + CHUNK
    logits = functional.one_hot(torch.tensor([SYMBOLS.index(it) for it in frames.ljust(length, "_")]), 5).float()
    hypothesis.revise(CHUNK, logits, logits)
    return hypothesis


@pytest.mark.parametrize(
    ("wait", "second", "expected"),
    [
        (0, "___________AB_|__C|", [["AB"], ["C"]]),
        (0, "____________A__B|C|", [["AB"], ["C"]]),
        (0, "___________AB_B_|C|", [["AB"], ["C"]]),
        (2, "___________AB_B_|C|", [[], ["ABB", "C"]]),
        (14, "___________AB_B_|C|", [[], ["ABB"]]),
    ],
)
def test_a_word_is_given_once_though_its_letters_move(wait, second, expected):
    hypothesis = Hypothesis(ALPHABET)
    release = Release(fixed_wait(wait))
    given = [release.words(revised(hypothesis, frames)) for frames in ("__________AAB_|", second)]
    assert [[word.text for word in words] for words in given] == expected


def test_a_word_with_no_end_is_given_in_the_end():
    hypothesis = Hypothesis(ALPHABET)
    release = Release(lambda *_: False)
    given = [word.text for frames in ["AB"] * 3 + [""] * 7 for word in release.words(revised(hypothesis, frames))]
    assert given == ["AB"] and hypothesis.start > LONGEST_WORD


def test_the_range_learns_from_the_errors_that_waiting_would_save():
    def spelt(frames):
        return ALPHABET.spell([SYMBOLS.index(it) for it in frames])

    hypothesis = revised(Hypothesis(ALPHABET), "A_|_C_|_AB|_C")
    rows = list(examples(hypothesis, settled=spelt("A_|_B_|_ABC|_C|"), offline=spelt("A_|_A_|_ABC|_C|")))
    assert [row[CUES] for row in rows] == [0, 0, 1]


def test_the_range_holds_back_as_many_words_as_a_fixed_wait():
    network = Range()
    seen = torch.randn(3_200, CUES)
    network.calibrate(seen)
    held = [(network.gain(seen) > threshold).float().mean().item() for threshold in network.thresholds]
    np.testing.assert_allclose(held, np.arange(REVISED + 1) / REVISED, atol=2e-3)


def test_an_interrupted_adaptation_resumes_to_the_same_adapter():
    def interrupt(stage, done):
        if stage == "Learning from the teacher" and done > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        PretrainedRecogniser("model", adapter="none", progress=interrupt).adapt("audio", checkpoint="state")
    stages = []
    resumed = PretrainedRecogniser("model", adapter="none", progress=lambda stage, _: stages.append(stage))
    resumed.adapt("audio", checkpoint="state").save("resumed")
    assert stages.count("Learning from the teacher") == 5 and "Learning to predict" not in stages
    np.testing.assert_equal(read_model(Path("resumed"), "adapter")[1], read_model(Path("adapter"), "adapter")[1])
    refused = strode("speech", "adapt", "other", "audio", "-o", "out", "--checkpoint", "state")
    assert "other data or settings" in refused.stderr


def test_an_adapter_trained_beside_a_control_is_the_same_and_nearer_the_teacher():
    frozen = load_frozen("model")
    corpus = open_corpus([Path("audio")])
    audio = clips.Clips(frozen, clips.split(corpus)[0], corpus.omissions, 0, silent)
    adapters = [Adapter(frozen, Constant), Adapter(frozen)]
    adaptation.fit_adapters(frozen, adapters, audio, Budget())
    torch.testing.assert_close(adapters[1].state_dict(), Adapter.load(Path("adapter"), frozen).state_dict())

    def divergence(generator):
        window = passes.advance(None, features[:, :CHUNK])
        logits = passes.postdict(window, generator(window))[:, -POSTDICTED:]
        return functional.cross_entropy(logits.flatten(0, 1), teacher[:, CHUNK - POSTDICTED : CHUNK].flatten(0, 1))

    passes = Encoder(frozen.model)
    features = audio.segments(0, 3)
    teacher = torch.stack([passes.offline(segment) for segment in features]).softmax(-1)
    untrained = Constant(16, 2)
    untrained.centre = adapters[1].generator.centre
    assert divergence(adapters[1].generator) < divergence(untrained)


def test_the_shipped_adapter_fits_its_model_and_is_used_for_no_other(monkeypatch):
    settings, arrays = read_model(SHIPPED, "adapter")
    assert settings["model"] == "facebook/wav2vec2-base-960h"
    torch.nn.ModuleDict({"generator": Generator(768, 12), "range": Range()}).load_state_dict(tensors_of(arrays))
    assert "no adapter comes with model" in strode("speech", "transcribe", "model", "audio", "-o", "plain").stderr
    monkeypatch.setattr("strode.speech.pretrained.adapter.SHIPPED", Path("adapter"))
    assert strode("speech", "transcribe", "model", "audio", "-o", "usual").stderr == ""
    strode("speech", "transcribe", "model", "audio", "-o", "named", "--adapter", "adapter")
    assert Path("usual").read_text() == Path("named").read_text() != Path("plain").read_text()


def test_files_of_any_kind_are_transcribed_and_bad_ones_named(adapted):
    soundfile.write("stereo.wav", np.stack([SPEECH, SPEECH], 1), 16_000, "FLOAT")
    Path("empty.wav").touch()
    result = strode("speech", "transcribe", "model", "stereo.wav", "empty.wav", "-o", "heard", "--adapter", "adapter")
    assert Path("heard").read_text().split() == ["stereo", *(word.text for word in heard(adapted.stream(), SPEECH))]
    assert result.exit_code == 1 and "1 for empty audio: empty" in result.stderr


def test_bfloat16_gives_nearly_the_same_features():
    whole, narrow = (next(Frontend(load_frozen("model", bfloat16=it)).chunks(SPEECH)) for it in (False, True))
    assert narrow.dtype == torch.bfloat16 and (narrow - whole).norm() < 0.05 * whole.norm()
    assert heard(Recogniser.load("model", adapter="adapter", bfloat16=True).stream(), SPEECH)


def edit_config(**changes):
    config = Path("model/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))


def remove_head():
    transformers.Wav2Vec2Model.from_pretrained("model").save_pretrained("model")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: edit_config(model_type="hubert"), "is a hubert model"),
        (lambda: edit_config(add_adapter=True), "adapter layers of its own"),
        (lambda: Path("model/config.json").unlink(), "cannot open the folder model"),
        (lambda: Path("model/vocab.json").unlink(), "cannot open the folder model"),
        (lambda: Path("model/model.safetensors").write_bytes(b"cut"), "cannot open the folder model"),
        (remove_head, "no weights for lm_head"),
    ],
)
def test_a_model_that_cannot_be_wrapped_gets_one_line(damage, message):
    damage()
    result = strode("speech", "transcribe", "model", "audio", "-o", "out")
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1


def test_a_model_that_cannot_be_downloaded_gets_one_line(monkeypatch):
    def unreachable(*_, **__):
        raise OSError("We couldn't connect. Check your connection.\nOr go offline.")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", unreachable)
    result = strode("speech", "transcribe", "owner/model", "audio", "-o", "out")
    assert result.stderr.endswith("cannot be downloaded as a recogniser (We couldn't connect)\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("transcribe other audio -o out --adapter adapter", "whose weights are not those of other"),
        ("transcribe model audio -o out --adapter gone", "no such file"),
        ("transcribe model audio -o out --adapter saved", "is a speech model, not an adapter"),
        ("transcribe model audio -o out --wait-ms 700", "from 0 to 640"),
        ("transcribe model audio -o model/vocab.json", "never overwritten"),
        ("transcribe model audio -o adapter --adapter adapter", "never overwritten"),
        ("transcribe adapter audio -o out", "is an adapter for a pretrained recogniser"),
        ("transcribe saved audio -o out --wait-ms 0", "--wait-ms is for pretrained"),
        ("transcribe models/gone.safetensors audio -o out", "no such file"),
        ("adapt saved audio -o out", "is a file"),
        ("adapt model gone.wav -o out", "too little audio"),
        ("adapt model audio -o out --effort 0", "--effort"),
        ("adapt model audio -o out --checkpoint out", "two outputs"),
        ("postdict model audio -o out.png", "only the models that train writes"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(arguments, message, data_folder):
    shutil.copy(data_folder / "format1-speech.safetensors", "saved")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    result = strode("speech", *arguments.split())
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
