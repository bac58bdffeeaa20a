"""Expected errors. Each message names the thing, the cause and the way out."""

import errno

# These would meet every scan alike, so they stop the run in place of failing one scan.
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOTDIR)


def is_expected(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno is None and error.__cause__:
        return is_expected(error.__cause__)  # pydicom raises it anew, without its number
    return isinstance(error, CtselError) or getattr(error, "errno", None) in DISK_ERRORS


class CtselError(Exception):
    """Something failed for a reason that the user can act on."""


class UsageError(CtselError, ValueError):
    """The request itself is wrong, so no work was done."""


class ScanError(CtselError):
    """One scan cannot be read correctly."""


class PluginError(CtselError):
    """A plug-in failed to load or broke its contract."""
