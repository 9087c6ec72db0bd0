"""Windows's rules for files, enforced on Linux, where the tests run.

Windows refuses to delete or rename a file that is open or mapped, or a folder that holds one. It
refuses to overwrite a mapped file, and to use some names at all.
"""

import os
import re
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

_BAD_NAME = re.compile(r'(?i)[<>:"\\|?*]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)')
_active = []


@contextmanager
def windows_rules(root):
    """Yield a list of the refusals that Windows would make under `root`."""
    _active.append((Path(root).resolve(), refusals := []))
    try:
        yield refusals
    finally:
        _active.pop()


def _audit(event, arguments):
    if not _active or event not in ("open", "os.remove", "os.rename"):
        return
    root, refusals = _active[-1]
    if event == "open":
        name, _, flags = arguments
        if isinstance(name, int) or not flags & os.O_TRUNC or Path(os.fsdecode(name)).is_dir():
            return
        paths = [_absolute(name, -1)]
    else:  # the names, and then the descriptor of each one's folder
        half = len(arguments) // 2
        paths = list(map(_absolute, arguments[:half], arguments[half:], strict=True))
    for path in (each for each in paths if each.is_relative_to(root)):
        held = _mapped() if event == "open" else _mapped() | _open()
        refusals += [f"{event} {each}" for each in held if Path(each).is_relative_to(path)]
        refusals += [f"the name {part}" for part in path.parts if _BAD_NAME.search(part)]


def _absolute(name, folder):
    start = "." if folder in (-1, None) else f"/proc/self/fd/{folder}"
    return Path(start, os.fsdecode(name)).resolve()


def _mapped():
    return set(re.findall(r" (/.*)", Path("/proc/self/maps").read_text()))


def _open():
    names = set()
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):  # the one that listed them is closed by now
            if not descriptor.is_dir():
                names.add(str(descriptor.readlink()))
    return names


sys.addaudithook(_audit)
