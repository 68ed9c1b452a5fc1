"""Injects the fault of `--flip-bit`."""

from .context import FaultTarget


class FlipOneBit:
    def __init__(self) -> None:
        self._done = False

    def operand(self, target: FaultTarget) -> None:
        pass

    def result(self, target: FaultTarget) -> None:
        if not self._done:
            self._done = True
            offset = target.offset + target.size // 3 // target.word_bytes * target.word_bytes
            target.buffer.write(offset, target.buffer.read(offset, 1) ^ 1)
