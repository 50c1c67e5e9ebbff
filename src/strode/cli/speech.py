"""strode speech"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from strode.cli.console import CheckpointFile, Device, Seed, plain_messages, process_group, progress_bar, warn
from strode.errors import StrodeError
from strode.io.atomic import check_outputs, whole_file

speech = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Stream a pretrained recogniser, or train one.")

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL")]
Precision = Annotated[bool, typer.Option("--bfloat16", help="For a pretrained model. Faster if the hardware has it.")]
Inputs = Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Audio files, or one folder.")]
Microphone = Annotated[str, typer.Option(metavar="NAME", help="For CHiME: worn, ref, or an array such as U01.")]


@speech.command()
def train(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A Kaldi data folder, or a part of CHiME.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL")],
    model: Annotated[str, typer.Option(metavar="strode|ode-rnn|rtn|rnn|dnn")] = "strode",
    base: Annotated[str, typer.Option(metavar="rnn|rtn", help="What strode or ode-rnn stands on.")] = "rnn",
    lookahead_ms: Annotated[int, typer.Option(metavar="N", help="Real audio to wait for, in steps of 40.")] = 0,
    size: Annotated[str, typer.Option(metavar="small|paper", help="paper has the published widths.")] = "small",
    epochs: Annotated[int | None, typer.Option(metavar="N", help="The default depends on the corpus's size.")] = None,
    checkpoint: CheckpointFile = None,
    microphone: Microphone = "worn",
    seed: Seed = 0,
    device: Device = "cpu",
) -> None:
    """Train a recogniser, with a tenth of the speakers held out."""
    with plain_messages(), process_group(device) as leads:
        from strode.speech import Recogniser

        _checked_count([output, *([checkpoint] if checkpoint else [])], [data], microphone)
        with progress_bar() as progress:
            recogniser = Recogniser(
                model,
                base=base,
                lookahead_ms=lookahead_ms,
                size=size,
                seed=seed,
                device=device,
                progress=progress,
                warn=warn if leads else lambda _: None,
            ).fit(data, microphone=microphone, epochs=epochs, checkpoint=checkpoint)
        if not leads:
            return
        recogniser.save(output)
        if recogniser.validation:
            typer.echo(f"Validation: {recogniser.validation.summary()}")
        typer.echo(f"Wrote {output}, with {recogniser.parameter_count:,} parameters.")


@speech.command()
def transcribe(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A pretrained model's name or folder, or a file that train wrote.")
    ],
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Gets lines of `id words`.")],
    wait_ms: Annotated[
        int | None, typer.Option(metavar="N", help="The mean wait after a word, 0 to 640. More gives fewer errors.")
    ] = None,
    adapter: Annotated[
        str | None, typer.Option(metavar="FILE|none", help="What adapt wrote. The default is the shipped one.")
    ] = None,
    bfloat16: Precision = False,
    microphone: Microphone = "worn",
    device: Device = "cpu",
) -> None:
    """Write the words of each utterance. If any could not be heard, the rest are written and the exit status is 1."""
    with plain_messages(), process_group(device) as leads:
        from strode.speech import Recogniser

        listed = _checked_count([output], inputs, microphone, model, *([Path(adapter)] if adapter else []))
        options = {"wait_ms": wait_ms, "adapter": adapter, "bfloat16": bfloat16 or None}
        given = {name: value for name, value in options.items() if value is not None}
        with progress_bar() as progress:
            recogniser = Recogniser.load(
                model, device=device, progress=progress, warn=warn if leads else lambda _: None, **given
            )
            transcripts = recogniser.transcribe(inputs, microphone=microphone)
        if not leads:
            return
        lines = [f"{name} {words}".rstrip() + "\n" for name, words in transcripts.items()]
        with whole_file(output) as draft:
            draft.write_text("".join(lines), encoding="utf-8", errors="backslashreplace")
        typer.echo(f"Wrote {output}, with {len(transcripts):,} utterance{'s' * (len(transcripts) != 1)}.")
        if len(transcripts) < listed:
            raise StrodeError(f"{listed - len(transcripts):,} of {listed:,} could not be transcribed")


@speech.command()
def adapt(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A pretrained model's name or folder.")],
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="ADAPTER")],
    effort: Annotated[float, typer.Option(metavar="X", help="Scales the training.")] = 1.0,
    checkpoint: CheckpointFile = None,
    bfloat16: Precision = False,
    microphone: Microphone = "worn",
    seed: Seed = 0,
    device: Device = "cpu",
) -> None:
    """Learn to generate a pretrained model's near future, and when to wait for it, from speech with no transcripts."""
    with plain_messages(), process_group(device) as leads:
        from strode.speech import PretrainedRecogniser

        if not leads:
            return
        _checked_count([output, *([checkpoint] if checkpoint else [])], inputs, microphone, model)
        with progress_bar() as progress:
            recogniser = PretrainedRecogniser(
                model, adapter="none", bfloat16=bfloat16, device=device, progress=progress, warn=warn
            ).adapt(inputs, microphone=microphone, effort=effort, seed=seed, checkpoint=checkpoint)
        recogniser.save(output)
        if recogniser.validation:
            adapted, plain = recogniser.validation
            typer.echo(
                f"Of {adapted.words:,} held-out words, {adapted.wer:.1%} differ from the offline model's, "
                f"and {plain.wer:.1%} with no adapter."
            )
        typer.echo(f"Wrote {output}.")


@speech.command()
def score(
    reference: Annotated[Path, typer.Argument(metavar="REF", help="Lines of `id words`, or a data folder.")],
    hypothesis: Annotated[Path, typer.Argument(metavar="HYP", help="What transcribe wrote.")],
) -> None:
    """Print the word error rate, with its interval."""
    with plain_messages():
        from strode.speech import scoring

        result = scoring.score(reference, hypothesis)
        for note in result.notes:
            warn(note)
        typer.echo(result.summary())


@speech.command()
def postdict(
    model: ModelFile,
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A .png, .svg or .pdf.")],
    utterance: Annotated[str | None, typer.Option(metavar="ID", help="The default is the first.")] = None,
    at: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The default is where the softmax moves most.")
    ] = None,
    microphone: Microphone = "worn",
) -> None:
    """Draw the inferred ranges, and one frame's softmax as the ODE is read further ahead."""
    with plain_messages():
        from strode.report.style import check_picture, save_picture
        from strode.speech.recogniser import Recogniser, is_pretrained

        check_picture(output)
        _checked_count([output], inputs, microphone, model)
        recogniser = None if is_pretrained(model) else Recogniser.load(model, warn=warn)
        if not isinstance(recogniser, Recogniser):
            raise StrodeError(f"postdict draws only the models that train writes, and {model} is no such file")
        save_picture(recogniser.postdict(inputs, utterance=utterance, at=at, microphone=microphone), output)
        typer.echo(f"Wrote {output}.")


def _checked_count(outputs: Sequence[Path], sources: Sequence[Path], microphone: str, *models: Path) -> int:
    """How many utterances `sources` list, once it is sure that no output would replace any of their files."""
    from strode.speech.corpora.opening import SUFFIXES, open_corpus

    if audio := [path for path in outputs if path.suffix.lower() in SUFFIXES]:
        raise StrodeError(f"{audio[0]} is the name of an audio file; give the output another ending")
    corpus = open_corpus(sources, microphone)
    model_files = [file for model in models for file in (model.iterdir() if model.is_dir() else [model])]
    check_outputs(outputs, [*corpus.files, *model_files])
    return len(corpus.utterances) + corpus.omissions.unlisted
