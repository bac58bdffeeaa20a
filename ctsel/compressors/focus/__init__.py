"""The compressor that seeks lesions. See docs/focus.md."""

from ctsel.compressors.focus.selection import focus

__all__ = ["focus"]
