"""Graphs as an operator gives them."""

from .commands import write_yaml

BANNER = "%%MatrixMarket matrix coordinate"


def write_graph(path, vertices, edges):
    """The edges count from 0."""
    entries = [f"{one + 1} {other + 1}\n" for one, other in edges]
    size = f"{vertices} {vertices} {len(entries)}\n"
    path.write_text("".join([f"{BANNER} pattern general\n", size, *entries]))
    return path


def profile_of(folder, *entries, duration=6):
    stages = [{"kind": "GST", "duration": duration, **entry} for entry in entries]
    return ["--profile", write_yaml(folder / "profile.yml", {"stages": stages})]
