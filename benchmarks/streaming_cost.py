"""The time and memory that streaming takes, with an adapter and with none.

    python benchmarks/streaming_cost.py AUDIO [--model NAME] [--adapter FILE ...] [--minutes N] [--bfloat16]

AUDIO is a folder of 16 kHz files. They are played end to end as one utterance, in pieces of 100 ms, and again if they
run out. The adapters take turns on each piece, so that other work on the machine slows them alike.
"""

import argparse
import resource
import time
from itertools import cycle, islice
from pathlib import Path

import soundfile
import torch

from strode.speech import PretrainedRecogniser
from strode.speech.corpora.opening import open_corpus

RATE = 16_000
PIECE = RATE // 10
REPORTS = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--adapter", nargs="+", default=["auto", "none"])
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--bfloat16", action="store_true")
    arguments = parser.parse_args()
    streams = {
        adapter: PretrainedRecogniser(arguments.model, adapter=adapter, bfloat16=arguments.bfloat16).stream(RATE)
        for adapter in arguments.adapter
    }
    files = cycle(utterance.audio for utterance in open_corpus([arguments.audio]).utterances)
    pieces = (piece for file in files for piece in soundfile.blocks(file, PIECE, dtype="float32"))
    print(f"{torch.get_num_threads()} threads. CPU seconds, and seconds on the clock, for each second of audio:")
    heard = 0.0
    for _ in range(REPORTS):
        costs = {adapter: [0.0, 0.0] for adapter in streams}
        began = heard
        for piece in islice(pieces, round(arguments.minutes * 60 * RATE / PIECE / REPORTS)):
            heard += len(piece) / RATE
            for adapter, stream in streams.items():
                cpu = time.process_time()
                clock = time.perf_counter()
                stream.feed(piece)
                costs[adapter][0] += time.process_time() - cpu
                costs[adapter][1] += time.perf_counter() - clock
        seconds = heard - began
        shown = (f"{adapter} {cpu / seconds:.2f}, {clock / seconds:.2f}" for adapter, (cpu, clock) in costs.items())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"To minute {heard / 60:.1f}", *shown, f"peak {peak:.0f} MB", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
