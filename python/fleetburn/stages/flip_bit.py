"""Injects the fault of `--flip-bit`."""

from .context import Target


class FlipOneBit:
    def __init__(self) -> None:
        self._done = False

    def operand(self, target: Target) -> None:
        pass

    def result(self, target: Target) -> None:
        if not self._done:
            self._done = True
            offset = target.offset + target.size // 3 // target.word_bytes * target.word_bytes
            target.buffer.write(offset, target.buffer.read(offset, 1) ^ 1)
