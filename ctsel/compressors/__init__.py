"""The built-in compressors."""

from ctsel.detection import REVISION
from ctsel.extension.hooks import Register, hookimpl


@hookimpl
def ctsel_register_compressors(register: Register) -> None:
    register("css", "ctsel.compressors.css:compress", range="lungs")
    register("focus", "ctsel.compressors.focus:focus", range="lungs", revision=REVISION)
    register("ess", "ctsel.compressors.spacing:even")
    register("sss", "ctsel.compressors.spacing:three_blocks")
    register("li", "ctsel.compressors.interpolation:linear")
    register("si", "ctsel.compressors.interpolation:spline")
    register("pi", "ctsel.compressors.interpolation:project")
    register("full", "ctsel.compressors.spacing:every", keeps_all=True)
