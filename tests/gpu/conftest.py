import pytest

from tests.benchmarks.job_inputs import Inputs


@pytest.fixture(scope="session")
def job_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture
def on_gpu(job_folder, device):
    """The jobs' inputs, from the phrasebook."""
    if device.type != "cuda":
        pytest.skip("needs a GPU or --kernel-checks")
    return Inputs(job_folder, device=device)
