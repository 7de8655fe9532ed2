"""A CUDA card, or where there is none, the processor made as strict as one."""

import os

import pytest

CARD_BYTES = 8 * 10**9


@pytest.fixture
def card(monkeypatch):
    """The device's name. Its tensors take the card's routes, and refuse to mix with NumPy's arrays."""
    torch = pytest.importorskip("torch")
    if torch.cuda.is_available():
        return "cuda"

    def refuse(*_, **__):
        raise TypeError("can't convert a tensor on the card to NumPy")

    # Triton reads this when it is first imported.
    os.environ["TRITON_INTERPRET"] = "1"
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (CARD_BYTES, CARD_BYTES))
    for name in "memory_reserved", "memory_allocated":
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    return "cpu"
