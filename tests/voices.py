"""A made-up language of four whistles, as audio and as data folders."""

import numpy as np
import soundfile

GLIDES = {"LOW": (400, 400), "HIGH": (3000, 3000), "RISE": (700, 2000), "FALL": (2000, 700)}


def spoken(words, rate=16_000, pitch=1.0, seed=0):
    times, parts = np.arange(round(0.2 * rate)) / rate, []
    for word in words.split():
        start, end = GLIDES[word]
        phase = 2 * np.pi * pitch * (start * times + (end - start) * times**2 / 0.4)
        parts += [np.zeros(round(0.08 * rate)), 0.2 * np.sin(phase) * np.hanning(len(times)) ** 0.5]
    sound = np.concatenate([*parts, np.zeros(round(0.16 * rate))])
    return (sound + 0.002 * np.random.default_rng(seed).normal(size=len(sound))).astype(np.float32)


def kaldi_folder(folder, count, seed=0):
    """Five speakers. The paths in wav.scp are as relative as `folder` is."""
    rng, lines = np.random.default_rng(seed), {"wav.scp": [], "text": [], "utt2spk": []}
    folder.mkdir()
    for index in range(count):
        name, words = f"u{index:02d}", " ".join(rng.choice(list(GLIDES), rng.integers(1, 4)))
        soundfile.write(folder / f"{name}.wav", spoken(words, pitch=0.94 + 0.03 * (index % 5), seed=index), 16_000)
        for file, value in zip(lines, (folder / f"{name}.wav", words, f"s{index % 5}"), strict=True):
            lines[file].append(f"{name} {value}\n")
    for file, own in lines.items():
        (folder / file).write_text("".join(own))
    return folder


def append(path, *lines):
    path.write_text((path.read_text() if path.exists() else "") + "".join(f"{line}\n" for line in lines))
