"""GPU memory that a program holds beside its model's, and whose contents it can check."""

import time

import torch

GIB = 1 << 30
PIECE_BYTES = GIB // 4
WORD_BYTES = 8


class Ballast:
    def __init__(self) -> None:
        self.pieces: list[torch.Tensor] = []

    def grow(self, more_bytes: int) -> None:
        for _ in range(more_bytes // PIECE_BYTES):
            self.pieces.append(torch.empty(PIECE_BYTES // WORD_BYTES, dtype=torch.int64,
                                           device="cuda").random_())
        torch.cuda.synchronize()

    def checksums(self) -> list[int]:
        return [int(piece.sum()) for piece in self.pieces]


def pinned_copy_rates(total_bytes: int) -> list[float]:
    """The bytes per second of plain copies to pinned host memory, and back."""
    host = torch.empty(GIB, dtype=torch.uint8, pin_memory=True)
    device = torch.empty(GIB, dtype=torch.uint8, device="cuda")
    rates = []
    for target, source in (host, device), (device, host):
        target.copy_(source)
        began = time.monotonic()
        for _ in range(total_bytes // GIB):
            target.copy_(source, non_blocking=True)
        torch.cuda.synchronize()
        rates.append(total_bytes / (time.monotonic() - began))
    return rates
