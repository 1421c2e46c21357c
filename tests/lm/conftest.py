import pytest

from tests.lm.oracles import SMALL_ARPA


@pytest.fixture
def small_arpa(tmp_path):
    path = tmp_path / "small.arpa"
    path.write_text(SMALL_ARPA)
    return path
