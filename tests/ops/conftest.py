import importlib.util

import pytest

collect_ignore_glob = [] if importlib.util.find_spec("torch") else ["*.py"]


@pytest.fixture(autouse=True)
def one_pytorch_thread():
    """On tensors this small, PyTorch's threads only spin and take the cores from tilec's."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def place(device):
    """The PyTorch device for the tensors of a test that runs on `device`."""
    import torch

    torch.manual_seed(0)
    return "cuda" if device.name == "cuda" else "cpu"
