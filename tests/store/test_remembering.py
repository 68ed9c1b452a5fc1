"""Tests that data which is decoded only once is still checked as strictly."""

import pytest

from fleetburn.errors import FormatError
from fleetburn.store import codec


def test_remembered_data_does_not_stand_in_for_equal_data_of_another_type():
    decode = codec.remembering(codec.decoder(tuple[int, ...]))
    assert decode([1, 2]) is decode([1, 2])
    for equal in [True, 2], [1.0, 2]:
        with pytest.raises(FormatError):
            decode(equal)


def test_data_that_is_too_deep_to_remember_is_refused_like_any_other():
    nested = []
    for _ in range(3000):
        nested = [nested]
    with pytest.raises(FormatError):
        codec.remembering(codec.decoder(tuple[int, ...]))(nested)
