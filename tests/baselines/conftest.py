import pytest


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    """Tests run side by side, and the number of threads changes the order of a sum."""
    import torch

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)
