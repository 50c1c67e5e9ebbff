"""Training, saving and using one of the published models."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from strode.data import Floats
from strode.errors import StrodeError
from strode.io.atomic import check_outputs
from strode.io.model_file import read_model, write_model
from strode.paper.network import Network, Pass, targets
from strode.paper.sequences import Data, Examples, Scaling, checked_sequences, checked_times, fingerprint, finite_array
from strode.paper.settings import FOR_IMAGES, FOR_VECTORS, VARIANTS, Settings
from strode.support.checks import checked_choice
from strode.support.progress import Progress, silent
from strode.support.tensors import arrays_of, tensors_of
from strode.training.checkpoint import Checkpoint
from strode.training.distributed import shared_loss
from strode.training.loop import plain_adam, train
from strode.training.setting import checked_device, checked_seed, seeded

ONE_HELD_IN = 10


@dataclass(frozen=True, eq=False)
class Inference:
    """Each array is (sequence, time, ...), in the units of the input."""

    times: Floats
    predictions: Floats
    """As published: entry i is observation i + 1, over a gap that STRODE reads from that very observation.
    The last entry reconstructs the last observation."""
    forecasts: Floats
    """Entry i is observation i + 1 from those up to i alone, so the last entry lies past the end."""
    forecast_times: Floats


class _Fitted(NamedTuple):
    network: Network
    scaling: Scaling
    supervised: bool
    usual_gaps: Floats
    """The mean gap after each position in training, which is all that a forecast knows of the next."""


class Model:
    """One of the paper's models, as published: "strode", "strode-rnn", "node" or "ode-rnn".

    `seed` sets the weights and the batches, and `device` is torch's. `progress` is given a stage's name and its share
    done, from 0 to 1. The `settings` replace the sine experiment's for vectors, and the digits' for images: width,
    time_width, learning_rate, batch, epochs, kl ("coded" or "stated"), kl_weight, kl_floor and standardise.
    """

    def __init__(
        self,
        name: str = "strode",
        *,
        seed: int = 0,
        device: str | torch.device = "cpu",
        progress: Progress | None = None,
        **settings: Any,
    ) -> None:
        self.name = checked_choice(name, "the model", VARIANTS)
        FOR_VECTORS.changed(settings)
        self._changes = settings
        self._progress = progress or silent
        self._seed = checked_seed(seed)
        self._device = checked_device(device)
        self._learned: _Fitted | None = None

    def fit(
        self,
        sequences: Data,
        *,
        validation: Data | None = None,
        times: Data | None = None,
        validation_times: Data | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Train, and keep the epoch that does best on held-out sequences.

        `sequences` and `validation` are (sequence, time), with a further (channel), (y, x) or (y, x, colour) if need
        be, in any one unit. With no `validation`, a tenth is held out. `times` and `validation_times` are (sequence,
        time), in any one unit, and make "node" and "ode-rnn" supervised. `checkpoint` is a file to resume from.
        """
        training, held = self._split(sequences, times, validation, validation_times)
        settings = (FOR_IMAGES if training.sequences.ndim > 3 else FOR_VECTORS).changed(self._changes)
        scaling = Scaling.of(training.sequences, settings.standardise)
        count = len(training.sequences)
        per_epoch = math.ceil(count / settings.batch)
        # Each epoch is shuffled only once it begins, so that a resumed fit draws the same batches.
        batches = chain.from_iterable(torch.randperm(size).split(settings.batch) for size in repeat(count))
        saved = None
        if checkpoint is not None:
            check_outputs([Path(checkpoint)])
            job = [self.name, self._seed, asdict(settings), fingerprint(*training, *held)]
            saved = Checkpoint(Path(checkpoint), json.dumps(job, sort_keys=True))

        def loss(network: Network, chosen: Tensor) -> Tensor:
            return network.loss(*training.take(chosen.numpy()).tensors(scaling, self._device))

        def held_out_error(network: Network) -> Tensor:
            errors = [
                mse_loss(result.predictions, targets(observations), reduction="sum")
                for observations, result in self._passes(network, scaling, held)
            ]
            return torch.stack(errors).sum() / held.sequences.size

        with seeded(self._seed):
            network = Network(VARIANTS[self.name], scaling.network_shape, settings).to(self._device)
            train(
                network,
                lambda network: shared_loss(next(batches), lambda share: loss(network, share)),
                held_out_error,
                steps=settings.epochs * per_epoch,
                learning_rate=settings.learning_rate,
                report=lambda done: self._progress(f"Training {VARIANTS[self.name].title}", done),
                recipe=plain_adam(check_every=per_epoch),
                constrain=Network.constrain,
                checkpoint=saved,
                shared=True,
            )
        gaps = torch.cat([result.times.diff() for _, result in self._passes(network, scaling, training)])
        self._learned = _Fitted(network, scaling, training.times is not None, gaps.cpu().double().mean(0).numpy())
        return self

    def infer(self, sequences: Data, *, times: Data | None = None) -> Inference:
        """Times and next observations, for `sequences` (sequence, time, ...) of any one length.

        Layouts and units are those that `fit` had. `times` (sequence, time) are for a supervised model only.
        """
        network, scaling, supervised, usual_gaps = self._fitted()
        examples = self._examples(sequences, times).shaped(scaling.shape)
        if supervised != (times is not None):
            raise StrodeError(f"this model was fitted {'with' if supervised else 'without'} times; infer likewise")
        gaps = usual_gaps.take(np.arange(examples.sequences.shape[1]), mode="clip")
        parts = []
        with torch.no_grad():
            for observations, result in self._passes(network, scaling, examples):
                forecasts = network.forecast(result, torch.from_numpy(gaps).to(observations))
                parts.append((result.times.cpu().numpy(), scaling.undo(result.predictions), scaling.undo(forecasts)))
        inferred, predictions, forecast = (np.concatenate(column) for column in zip(*parts, strict=True))
        if not all(np.isfinite(part).all() for part in (inferred, predictions, forecast)):
            raise StrodeError("the model's output is not finite; these values are far from those it was fitted on")
        inferred = inferred.astype(float) if examples.times is None else examples.times
        return Inference(inferred, predictions, forecast, inferred + gaps)

    def densities(self, sequences: Data, at: Data) -> tuple[Floats, Floats]:
        """STRODE's posterior q and prior p, each (sequence, time, at). Neither is normalised.

        `sequences` are as for `infer`, and `at` is a vector of positive times in the unit of those that it gives.
        """
        network, scaling, *_ = self._fitted()
        if not network.variant.infers_times:
            raise StrodeError(f"{self.name} has no densities over time; only strode and strode-rnn do")
        times = torch.from_numpy(finite_array(at, "the times").astype(float))
        if times.ndim != 1 or (times <= 0).any():
            raise StrodeError("the densities are read at a vector of positive times")
        examples = self._examples(sequences, None).shaped(scaling.shape)
        with torch.no_grad():
            parts = [
                torch.stack([density(times) for density in network.log_densities(observations, result.states, 0.0)])
                for observations, result in self._passes(network, scaling, examples)
            ]
        posterior, prior = torch.cat(parts, 1).cpu().double().exp().numpy()
        return posterior, prior

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to `path`, as a safetensors file."""
        network, scaling, supervised, usual_gaps = self._fitted()
        settings = {
            "kind": "paper",
            "name": self.name,
            "settings": asdict(network.settings),
            "shape": list(scaling.shape),
            "centre": scaling.centre.tolist(),
            "spread": scaling.spread.tolist(),
            "supervised": supervised,
            "usual_gaps": usual_gaps.tolist(),
        }
        write_model(Path(path), settings, arrays_of(network.state_dict()))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str | torch.device = "cpu") -> Self:
        """Open the model saved at `path` on a torch `device`, ready for `infer`."""
        device = checked_device(device)
        saved, arrays = read_model(Path(path), "paper")
        try:
            model = cls(saved["name"], device=device, **saved["settings"])
            scaling = Scaling(tuple(saved["shape"]), np.array(saved["centre"]), np.array(saved["spread"]))
            with seeded(0):
                network = Network(VARIANTS[model.name], scaling.network_shape, Settings(**saved["settings"]))
            network.load_state_dict(tensors_of(arrays))
            usual_gaps = np.array(saved["usual_gaps"])
            model._learned = _Fitted(network.to(device).eval(), scaling, saved["supervised"], usual_gaps)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise StrodeError(f"{path} is damaged: its settings and weights do not make a model") from error
        return model

    def _fitted(self) -> _Fitted:
        if self._learned is None:
            raise StrodeError("this Model is not trained yet; call fit or load first")
        return self._learned

    @torch.no_grad()
    def _passes(self, network: Network, scaling: Scaling, examples: Examples) -> Iterator[tuple[Tensor, Pass]]:
        size = network.settings.batch
        for start in range(0, len(examples.sequences), size):
            observations, times = examples.take(slice(start, start + size)).tensors(scaling, self._device)
            yield observations, network(observations, times)

    def _examples(self, sequences: Data, times: Data | None, kind: str = "", shortest: int = 1) -> Examples:
        if times is not None and VARIANTS[self.name].infers_times:
            raise StrodeError(f"{self.name} infers its times and never reads true ones; only node and ode-rnn do")
        array = checked_sequences(sequences, f"the {kind}sequences", shortest)
        return Examples(array, None if times is None else checked_times(times, array, f"the {kind}times"))

    def _split(
        self, sequences: Data, times: Data | None, validation: Data | None, validation_times: Data | None
    ) -> tuple[Examples, Examples]:
        given = self._examples(sequences, times, shortest=2)
        if (validation_times is not None) != (validation is not None and times is not None):
            raise StrodeError("give validation_times when, and only when, you give both times and validation")
        if validation is not None:
            held = self._examples(validation, validation_times, "validation ", shortest=2)
            return given, held.shaped(given.sequences.shape[2:])
        if len(given.sequences) < 2:
            raise StrodeError("one sequence leaves none to validate on; cut it into pieces, or give validation")
        held_out = np.arange(len(given.sequences))[::-1] % ONE_HELD_IN == 0
        return given.take(~held_out), given.take(held_out)
