"""What `--preset` stands for. Past the command line there are only these values."""

from typing import Annotated, Literal, NamedTuple

from typer import Option


class Preset(NamedTuple):
    """The defaults that it changes."""

    method: str | None = None
    range: Literal["scan"] | None = None
    encoder: str | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    plain: bool = False


PAPER = Preset("css", "scan", "medclip", epochs=400, learning_rate=1e-3, plain=True)
HELP = "As published: css on the whole scan, MedCLIP and its training recipe."


def preset(preset: Annotated[Literal["paper"] | None, Option(help=HELP)] = None) -> Preset:
    return PAPER if preset else Preset()
