"""The built-in classifiers."""

from ctsel.classifiers import signs
from ctsel.detection import REVISION
from ctsel.extension.hooks import Register, hookimpl


@hookimpl
def ctsel_register_classifiers(register: Register) -> None:
    register(
        "resnet34-transformer",
        "ctsel.classifiers.resnet_transformer:ResNetTransformer",
        epochs=30,
        learning_rate=5e-5,
    )
    register(
        "frozen-attention",
        "ctsel.classifiers.frozen_attention:FrozenAttention",
        input="features",
        epochs=60,
    )
    register(
        "findings",
        "ctsel.classifiers.findings:AnySign",
        input="findings",
        revision=REVISION,
        epochs=20,
        learning_rate=0.05,
        without_torch=signs.without_torch,
    )
