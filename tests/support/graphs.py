"""Writes graph files and profiles as an operator would."""

from .commands import write_yaml

BANNER = "%%MatrixMarket matrix coordinate"


def write_graph(path, vertices, edges):
    """Write a Matrix Market file. `edges` numbers the vertices from 0."""
    entries = [f"{one + 1} {other + 1}\n" for one, other in edges]
    size = f"{vertices} {vertices} {len(entries)}\n"
    path.write_text("".join([f"{BANNER} pattern general\n", size, *entries]))
    return path


def profile_of(folder, *entries, duration=6):
    stages = [{"kind": "GST", "duration": duration, **entry} for entry in entries]
    return ["--profile", write_yaml(folder / "profile.yml", {"stages": stages})]
