"""Small runs of every command that trains, in one start of torchrun."""

import sys
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from unittest.mock import patch

from strode.cli.main import build_app
from strode.paper.experiments import plans
from strode.speech import batches, layers, losses, settings
from strode.training import distributed


def tiny_plan(*arguments, make=plans.make_plan):
    plan = make(*arguments)
    # The last batch has one sequence, which leaves the second process none.
    return replace(plan, sizes=(17, 4, 4), datasets=plan.datasets[:1], settings={**plan.settings, "batch": 8})


def run_all(out, data_folder):
    with ExitStack() as patches:
        patches.enter_context(patch.object(plans, "make_plan", tiny_plan))
        # SOAP's first bases turn on rounding, which differs between a sum in one process and a sum over two.
        patches.enter_context(patch.dict(settings.SIZES, small=settings.Size(2, 4, 1e-2, {"rnn": 16}, rotated=False)))
        # Each process draws its own noise, so only without any do two take the steps of one.
        patches.enter_context(patch.object(layers, "DROPOUT", 0.0))
        patches.enter_context(patch.object(losses, "masked", same))
        patches.enter_context(patch.multiple(batches, FLUSH_FRAMES=0, at_another_tempo=same, in_another_voice=same))
        for command in (
            f"retime a.csv b.csv c.csv -o {out} --effort 0.1 --checkpoint {out}/state".split(),
            f"reproduce sine --model strode --epochs 2 --out {out}/sine".split(),
            f"speech train voices --model ode-rnn --epochs 5 -o {out}/speech".split(),
            ["speech", "transcribe", f"{data_folder}/format1-speech.safetensors", "voices", "-o", f"{out}/heard"],
        ):
            # One utterance has no audio, which the process that writes the transcripts reports as a failure.
            failed = "transcribe" in command and distributed.is_leader()
            assert bool(build_app()(command, standalone_mode=False)) == failed


def same(frames):
    return frames.float()


if __name__ == "__main__":
    with distributed.joined("cpu"), patch.object(distributed, "joined", lambda _: nullcontext()):
        run_all(*sys.argv[1:])
