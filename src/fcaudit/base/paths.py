"""Local paths, with the same behaviour on Linux, macOS and Windows."""

import os
import re
from collections.abc import Hashable, Iterable
lazy import glob

from fcaudit.base.urls import parse_url_scheme


def get_file_id(path: str) -> Hashable:
    """Return a value that is equal for all paths of the existing file or directory `path`."""
    status = os.stat(path)
    if status.st_ino == 0:  # Network drives on Windows report no inode.
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def convert_file_url(location: str) -> str:
    """Return the path of `location`, a path or a file: URL, without decoding percent escapes.

    The slash before a drive letter is removed, so file:///C:/sales is C:/sales.
    """
    path = re.sub(r"^file:(//(localhost)?(?=/|[A-Za-z]:))?", "", location)
    return re.sub(r"^/(?=[A-Za-z]:/)", "", path)


def expand_wildcards(arguments: Iterable[str]) -> list[str]:
    """Return `arguments` with each pattern of * and ? replaced by its sorted matches.

    The shells of Windows pass patterns unexpanded. A URL, the name of an existing file and a
    pattern without matches are unchanged. Square brackets are literal.
    """
    paths = []
    for argument in arguments:
        matches = []
        has_wildcard = "*" in argument or "?" in argument
        if has_wildcard and not parse_url_scheme(argument) and not os.path.exists(argument):
            matches = glob.glob(argument.replace("[", "[[]"))
        # Excel creates a lock file named ~$NAME beside each open workbook.
        matches = [path for path in matches if not os.path.basename(path).startswith("~$")]
        paths += sorted(matches) or [argument]
    return paths
