"""Finding, reading and identifying pretrained weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ctsel.errors import CtselError

State = Mapping[str, Tensor]


@contextmanager
def loading(what: object) -> Iterator[None]:
    """Turn any failure to get weights into one message. Nothing ever runs on random ones."""
    try:
        yield
    except CtselError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise CtselError(
            f"Cannot load the weights of {what} ({type(error).__name__}: {cause}). Check the name, "
            "run `ctsel fetch` with a network, or give an encoder's own file with --weights."
        ) from error


def hub_file(repository: str, commit: str, name: str = "model.safetensors") -> Path:
    """A file from huggingface.co. Once it is here, the network is not asked again.

    It is that of one commit, since a stored model works only with the weights of its training.
    """
    import huggingface_hub

    known = huggingface_hub.try_to_load_from_cache(repository, name, revision=commit)
    if isinstance(known, str):
        return Path(known)
    return Path(huggingface_hub.hf_hub_download(repository, name, revision=commit))


def read_state(path: Path) -> State:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)


def below(prefix: str, state: State) -> dict[str, Tensor]:
    """The entries under a prefix, without it."""
    return {key.removeprefix(prefix): t for key, t in state.items() if key.startswith(prefix)}


def state_hash(state: State) -> str:
    digest = sha256()
    for key in sorted(state):
        digest.update(key.encode())
        digest.update(state[key].detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
