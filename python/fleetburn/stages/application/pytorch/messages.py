"""What the training program prints, as one line of JSON each.

It says `Unable` and exits, or says `Prepared`. It then runs one episode for each line of its
input, which gives several `Steps` and one `Trained`. Every episode starts from the same state.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Unable:
    """The training cannot run here. Running out of memory can bring this at any time."""

    reason: str
    kind: Literal["unable"] = "unable"


@dataclass(frozen=True)
class Imported:
    """Up to here, which can take minutes on a cold disk, the GPU had no part."""

    kind: Literal["imported"] = "imported"


@dataclass(frozen=True)
class Prepared:
    library: str  # the versions of PyTorch, CUDA, cuBLAS and cuDNN
    settings: str  # sizes, batch, steps and precision
    start: str  # a digest of the initial weights and the data
    repeatable: bool  # whether every episode must give the same bits
    progress: float  # the most that last_loss / first_loss may be on a healthy GPU
    kind: Literal["prepared"] = "prepared"


@dataclass(frozen=True)
class Steps:
    """A part of an episode, timed by the GPU."""

    seconds: float
    samples: int
    kind: Literal["steps"] = "steps"


@dataclass(frozen=True)
class Trained:
    """The end of an episode. The losses are None if any loss or weight was not finite."""

    digest: str  # of the trained weights
    first_loss: float | None
    last_loss: float | None
    kind: Literal["trained"] = "trained"


Message = Unable | Imported | Prepared | Steps | Trained
