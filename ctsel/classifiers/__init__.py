"""The built-in classifiers."""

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
