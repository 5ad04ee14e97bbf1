"""A program in PyTorch. Importing this module must not initialise CUDA."""

import torch

import ballast
import diffusion
import models
import recommendation
from channel import Channel
from program import Program, Work

# The caller of a request waits for its stream afterwards. A step does its own waiting.
REQUESTS = models.REQUESTS | diffusion.REQUESTS | recommendation.REQUESTS
STEPS = models.STEPS | diffusion.STEPS | recommendation.STEPS


class TorchProgram(Program):
    def __init__(self, channel: Channel, workload: str) -> None:
        super().__init__(channel, workload)
        self.ballast = ballast.Ballast()

    @staticmethod
    def load(workload: str) -> Work:
        torch.set_grad_enabled(workload in STEPS)
        with torch.device("cuda"):  # only while loading, since it slows every eager call
            work = (REQUESTS | STEPS)[workload]()
        torch.cuda.synchronize()

        def request() -> None:
            work()
            torch.cuda.current_stream().synchronize()

        return work if workload in STEPS else request

    @staticmethod
    def drain() -> None:
        torch.cuda.synchronize()

    def hold(self, total_bytes: int) -> None:
        """Takes more memory until it has this much, and answers with the checksums."""
        self.ballast.grow(total_bytes - torch.cuda.memory_reserved() + ballast.PIECE_BYTES - 1)
        self.checksums()

    def fill_gpu(self) -> None:
        self.ballast.grow(torch.cuda.mem_get_info()[0] - ballast.PIECE_BYTES // 4)
        self.checksums()

    def checksums(self) -> None:
        self.answer(self.ballast.checksums())

    def free_bytes(self) -> None:
        self.answer(torch.cuda.mem_get_info()[0])

    def time_pinned_copies(self, total_bytes: int) -> None:
        self.answer(ballast.pinned_copy_rates(total_bytes))
