"""Opening a frozen CTC recogniser through transformers, by its name on the Hugging Face Hub or from a folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from logging import CRITICAL
from pathlib import Path
from typing import Any

import torch

from strode.errors import StrodeError, known_reason
from strode.speech.pretrained.words import Alphabet
from strode.support.extras import require_extra


@dataclass(frozen=True)
class Frozen:
    name: str
    model: Any
    """A `Wav2Vec2ForCTC`."""
    alphabet: Alphabet
    rate: int
    normalises: bool
    """Whether it was trained on samples of zero mean and unit variance."""
    fingerprint: str
    """Of its weights, so that an adapter knows its model under any name."""


def load_frozen(name: str, device: str = "cpu", bfloat16: bool = False) -> Frozen:
    if Path(name).is_file():
        raise StrodeError(f"{name} is a file; give a pretrained recogniser's folder, or its name as owner/model")
    require_extra("pretrained", "pretrained recognisers need", "transformers")
    import transformers

    with _opening(name):
        _check_design(name, transformers.AutoConfig.from_pretrained(name, trust_remote_code=False))
        loaded: Any = transformers.Wav2Vec2ForCTC.from_pretrained(name, dtype=torch.float32, output_loading_info=True)
        model, report = loaded
        # That one vector is used only in training.
        if missing := sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")):
            raise StrodeError(f"{name} is not a whole CTC recogniser: it has no weights for {missing[0]}")
        extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(name)
        alphabet = _alphabet(name, transformers.Wav2Vec2CTCTokenizer.from_pretrained(name), model.config.vocab_size)
    digest = hashlib.sha256()
    for module in model.requires_grad_(False).modules():
        if isinstance(module, torch.nn.Linear):
            digest.update(module.weight.numpy().tobytes())
    model = model.eval().to(device, torch.bfloat16 if bfloat16 else torch.float32)
    return Frozen(name, model, alphabet, extractor.sampling_rate, extractor.do_normalize, digest.hexdigest())


def _check_design(name: str, config: Any) -> None:
    if config.model_type != "wav2vec2":
        raise StrodeError(f"{name} is a {config.model_type} model, and only wav2vec2 models with a CTC head can stream")
    if config.add_adapter or config.adapter_attn_dim:
        raise StrodeError(f"{name} has adapter layers of its own, and only plain wav2vec2 models can stream")


def _alphabet(name: str, tokenizer: Any, size: int) -> Alphabet:
    units = tokenizer.get_vocab()
    if tokenizer.word_delimiter_token not in units:
        raise StrodeError(f"{name} has no unit for the end of a word, so it cannot give words as it goes")
    silent = {*tokenizer.all_special_tokens, "<s>", "</s>"}
    letters = {unit: token for token, unit in units.items() if token not in silent}
    return Alphabet([letters.get(unit, "") for unit in range(size)], units[tokenizer.word_delimiter_token])


@contextmanager
def _opening(name: str) -> Iterator[None]:
    """Keeps transformers' reports and bars off the terminal, and turns its errors into one line."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity(CRITICAL)
    logging.disable_progress_bar()
    try:
        yield
    # A missing, damaged or unreachable model raises errors of many libraries, with no common base.
    except Exception as error:
        if known_reason(error):
            raise
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        if Path(name).is_dir():
            raise StrodeError(f"cannot open the folder {name} as a recogniser ({cause})") from error
        raise StrodeError(f"{name} is no file or folder, and cannot be downloaded as a recogniser ({cause})") from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
