"""Reads YAML as users mean it."""

from typing import Any

import yaml

from ..errors import UsageError
from .values import word

MAX_DOCUMENT_BYTES = 256 * 1024


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text, so that YAML cannot read 1:30 as 90 or 010 as 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if word(key.value) in seen:
                raise UsageError(f"line {key.start_mark.line + 1}: {word(key.value)} is set twice")
            seen.add(word(key.value))
        return super().construct_mapping(node, deep)


def parse_yaml(content: bytes) -> Any:
    if len(content) > MAX_DOCUMENT_BYTES:
        raise UsageError(f"larger than the limit of {MAX_DOCUMENT_BYTES // 1024} KiB")
    try:
        document = yaml.load(content, _Loader)
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise UsageError(f"not valid YAML: {reason}") from None
    except RecursionError:
        raise UsageError("nested too deeply") from None
    if document is None:
        raise UsageError("the file is empty")
    return document
