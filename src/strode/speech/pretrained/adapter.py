"""What is learned for one frozen recogniser, and its file."""

from pathlib import Path
from typing import Self

from torch import nn

from strode.errors import StrodeError
from strode.io.model_file import read_model, write_model
from strode.speech.pretrained.generator import Constant, Generator
from strode.speech.pretrained.loading import Frozen
from strode.speech.pretrained.waiting import Range
from strode.support.tensors import arrays_of, tensors_of
from strode.training.setting import seeded

SHIPPED = Path(__file__).with_name("wav2vec2-base-960h.safetensors")


class Adapter(nn.Module):
    def __init__(self, frozen: Frozen, kind: type[Constant] = Generator, seed: int = 0) -> None:
        super().__init__()
        self._settings = {"kind": "adapter", "model": frozen.name, "fingerprint": frozen.fingerprint}
        with seeded(seed):
            self.range = Range()
            self.generator = kind(frozen.model.config.hidden_size, frozen.model.config.num_hidden_layers)
        self.generator.to(frozen.model.device)

    def round(self) -> None:
        """Round the weights to the half precision in which they are saved."""
        self.half().float()

    def save(self, path: Path) -> None:
        write_model(path, self._settings, arrays_of({name: array.half() for name, array in self.state_dict().items()}))

    @classmethod
    def load(cls, path: Path, frozen: Frozen, kind: type[Constant] = Generator) -> Self:
        settings, arrays = read_model(path, "adapter")
        if settings.get("fingerprint") != frozen.fingerprint:
            raise StrodeError(
                f"{path} was made for {settings.get('model')}, whose weights are not those of {frozen.name}; "
                "make one with `strode speech adapt`"
            )
        adapter = cls(frozen, kind)
        try:
            adapter.load_state_dict(tensors_of(arrays))
        except RuntimeError as error:
            raise StrodeError(f"{path} is damaged: its weights do not make an adapter") from error
        return adapter

    @classmethod
    def shipped(cls, frozen: Frozen) -> Self | None:
        """The one that comes with Strode, if it was made for this recogniser."""
        fits = read_model(SHIPPED, "adapter")[0]["fingerprint"] == frozen.fingerprint
        return cls.load(SHIPPED, frozen) if fits else None
