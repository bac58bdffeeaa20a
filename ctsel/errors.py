"""Expected errors. Each message names the thing, the cause and the way out."""


class CtselError(Exception):
    """Something failed for a reason that the user can act on."""


class UsageError(CtselError, ValueError):
    """The request itself is wrong, so no work was done."""


class ScanError(CtselError):
    """One scan cannot be read correctly."""


class PluginError(CtselError):
    """A plug-in failed to load or broke its contract."""
