from typing import Annotated

from typer import Option


def fetch(
    encoders: Annotated[
        list[str] | None, Option("--encoder", help="Also this encoder; repeat for more.")
    ] = None,
) -> None:
    """Download the default weights now, so that nothing needs a network later."""
    from huggingface_hub.constants import HF_HUB_CACHE

    from ctsel.workflows.fetch import fetch

    for name in fetch(encoders or ()):
        print(f"Ready: {name}")
    print(f"Weights from huggingface.co are in {HF_HUB_CACHE}.")
