"""Rebuild the shipped weights from simulations alone. `make weights` runs this, and resumes it if it was stopped."""

import argparse
import json
import os
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as binary_loss

from pretraining.examples import CELLS, LATTICE, Example, Window, stored_examples
from pretraining.network import Batch, Network
from strode.content.pretrained.top import Outputs
from strode.io.model_file import write_model
from strode.support.progress import silent
from strode.support.tensors import arrays_of
from strode.training import distributed
from strode.training.budget import Budget
from strode.training.checkpoint import Checkpoint
from strode.training.loop import Recipe, train
from strode.training.setting import seeded

RECORDINGS, HELD_OUT_RECORDINGS = 21_400, 600
STEPS = 11_000
CHECK_EVERY = 500
WINDOWS = 48
LEARNING_RATE = 2.5e-3
UNEVEN_WEIGHT, CLOCK_WEIGHT, ARTEFACT_WEIGHT = 0.25, 0.02, 0.3


def loss_on(network: Network, windows: list[Window]) -> Tensor:
    """The network is given each recording's true law, so what it adds is a likelihood, free of any loss rate."""
    device = network.back.weight.device
    fields = zip(*(window.features for window in windows), strict=True)
    with torch.autocast(device.type, torch.bfloat16):
        outputs = network(Batch(*(torch.cat(field).to(device) for field in fields)))
    reading = Outputs(*(part.cpu() for part in outputs))
    steady = torch.tensor([window.steady for window in windows])
    total = CLOCK_WEIGHT * binary_loss(reading.uneven, (~steady).float()[:, None].expand_as(reading.uneven))
    artefacts = torch.stack([window.artefacts for window in windows])
    total = total + ARTEFACT_WEIGHT * binary_loss(reading.artefact, artefacts)
    for grid in (LATTICE, CELLS):
        if alike := [window for window in windows if window.steady == grid.lattice]:
            bins = torch.stack([window.bins for window in alike])
            log_prior = torch.stack([window.log_prior for window in alike])
            evidence = Outputs(*(part[steady == grid.lattice] for part in reading)).evidence(grid)
            fits = (evidence + log_prior[:, None]).log_softmax(2).gather(2, bins.clamp(min=0)[..., None])[..., 0]
            # Less the prior's own loss, so that no evidence scores 0. Rare losses count for more, as they do to users.
            gains = ((fits - log_prior.gather(1, bins.clamp(min=0))) * (bins >= 0)).mean(1)
            weights = (0.04 / (1 - log_prior[:, 1].exp()).clamp(min=0.01)).sqrt() if grid.lattice else UNEVEN_WEIGHT
            total = total - (weights * gains).sum() / len(windows)
    return total


def pretrain(examples: list[Example], unseen: list[Example], steps: int, budget: Budget) -> tuple[Network, float]:
    """The network, and its loss on the `unseen` examples."""
    examples = sorted(examples, key=lambda example: example.components)
    ends = torch.tensor([len(example.cells) for example in examples], dtype=torch.float64).cumsum(0)

    def batch_loss(network: Network) -> Tensor:
        # Evenly through the examples, so that every batch has as many components and no process waits for another.
        places = (torch.arange(WINDOWS) + torch.rand(WINDOWS, dtype=torch.float64)) / WINDOWS
        return distributed.shared_loss(
            torch.searchsorted(ends, places * ends[-1]),
            lambda share: loss_on(network, [examples[index].varied_window() for index in share.tolist()]),
        )

    def held_out_loss(network: Network) -> Tensor:
        losses = [loss_on(network, [example.window(0)]).item() for example in distributed.own_share(unseen)]
        loss = torch.tensor(distributed.all_gather(sum(losses))).sum() / len(unseen)
        budget.progress("Held-out loss", loss.item())
        return loss

    with seeded(0):
        network = Network().to(budget.device)
        loss = train(
            network,
            batch_loss,
            held_out_loss,
            steps=steps,
            learning_rate=LEARNING_RATE,
            report=lambda _: None,
            recipe=Recipe((0.93, 0.99), 0.08, check_every=CHECK_EVERY, patience=np.inf, rotated=True, warm_up=100),
            checkpoint=budget.checkpoint,
            shared=True,
        )
    return network, loss


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("folder", type=Path, help="keeps the simulations and the checkpoint")
    parser.add_argument("--recordings", type=int, default=RECORDINGS)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args(arguments)
    with distributed.joined(given.device) if "TORCHELASTIC_RUN_ID" in os.environ else nullcontext():
        show = (lambda words, loss: print(words, f"{loss:.4f}", flush=True)) if distributed.is_leader() else silent
        held = min(HELD_OUT_RECORDINGS, given.recordings)
        examples = stored_examples(given.folder, given.recordings + held)
        checkpoint = Checkpoint(given.folder / "checkpoint", json.dumps(["pretraining", given.recordings, given.steps]))
        budget = Budget(device=given.device, progress=show, checkpoint=checkpoint)
        network, loss = pretrain(examples[held:], examples[:held], given.steps, budget)
        if distributed.is_leader():
            facts = {"recordings": given.recordings, "steps": given.steps, "held_out_loss": loss}
            write_model(given.output, {"kind": "pretrained", **facts}, arrays_of(network.state_dict()))


if __name__ == "__main__":
    main()
