"""The built-in encoders."""

from ctsel.extension.hooks import Register, hookimpl


@hookimpl
def ctsel_register_encoders(register: Register) -> None:
    register("resnet18", "ctsel.encoders.resnet18:light")
    register("resnet18-224", "ctsel.encoders.resnet18:detailed")
    register("medclip", "ctsel.encoders.medclip:medclip")
    register("biomedclip", "ctsel.encoders.clip:biomedclip")
    register("timm", "ctsel.encoders.timm_model:timm_model")
    register("open_clip", "ctsel.encoders.clip:open_clip_model")
