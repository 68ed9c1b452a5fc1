"""Starts one of the library's own programs in another process."""

from pathlib import Path

# The library may be a folder or an archive, and is not always installed. Only the package itself
# is taken from there: its neighbours may be packages that were built for another interpreter.
_LIBRARY = str(Path(__file__).parents[2])
_BOOT = (
    "import sys; sys.path[0] = sys.argv[1]; import fleetburn; del sys.path[0]; "
    "from fleetburn.{} import main; main()"
)


def python_command(python: str, module: str) -> list[str]:
    """Return a command that runs the function `main` of one of the library's modules."""
    return [python, "-c", _BOOT.format(module), _LIBRARY]
