import lab
import pytest

from forebear.tracking.database import PRIVATE


@pytest.fixture(scope="package", autouse=True)
def network():
    with pytest.MonkeyPatch.context() as patch, lab.own_network():
        for name, value in (lab.S3 | PRIVATE).items():
            patch.setenv(name, value)
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "http_proxy", "HTTP_PROXY"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="package")
def s3(network, tmp_path_factory):
    with lab.s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
