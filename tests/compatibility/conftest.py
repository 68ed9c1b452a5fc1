import pytest

from compatibility.versions import RELEASES


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def released(release, tmp_path_factory):
    """Unpack the release's own source, so that a test can run it."""
    return release.unpack(tmp_path_factory.mktemp(release.name))
