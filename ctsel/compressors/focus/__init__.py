"""The compressor that seeks lesions, without weights or labels. See docs/focus.md."""

from ctsel.compressors.focus.selection import focus

__all__ = ["focus"]
