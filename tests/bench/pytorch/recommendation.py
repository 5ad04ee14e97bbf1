"""Serving and training DLRM, in the shape that MLPerf uses for the Criteo Terabyte click logs."""

import itertools

import torch
from torch import nn
from torch.nn import functional

from models import captured, training_step
from program import Work

# Criteo's 26 tables, each cut to at most 10 million rows. In float32 they take 26 GiB.
TABLE_ROWS = (10_000_000, 39_043, 17_289, 7_420, 20_263, 3, 7_120, 1_543, 63, 10_000_000, 2_953_546,
              403_346, 10, 2_208, 11_938, 155, 4, 976, 14, 10_000_000, 10_000_000, 10_000_000,
              585_935, 12_972, 108, 36)
DENSE_FEATURES, WIDTH = 13, 128
CANDIDATES, TRAINING_BATCH = 2048, 32768
HOST_BATCHES = 16  # used in turn, so that the rows which a batch needs are not all in the cache


def perceptron(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(layer for inputs, outputs in itertools.pairwise(widths)
                           for layer in (nn.Linear(inputs, outputs), nn.ReLU())))


class DLRM(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(rows, WIDTH, sparse=True, dtype=dtype)
                                    for rows in TABLE_ROWS)
        for table, rows in zip(self.tables, TABLE_ROWS):
            nn.init.uniform_(table.weight, -rows ** -0.5, rows ** -0.5)
        vectors = len(TABLE_ROWS) + 1
        first, second = torch.tril_indices(vectors, vectors, -1)
        self.register_buffer("pairs", first * vectors + second)
        self.bottom = perceptron(DENSE_FEATURES, 512, 256, WIDTH).to(dtype)
        self.top = nn.Sequential(perceptron(WIDTH + len(first), 1024, 1024, 512, 256),
                                 nn.Linear(256, 1)).to(dtype)

    def forward(self, dense: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        """Returns the logit of a click for each example. `ids` has a row for each table."""
        x = self.bottom(dense)
        embedded = [table(row).to(x.dtype) for table, row in zip(self.tables, ids)]
        vectors = torch.stack([x, *embedded], 1)
        products = (vectors @ vectors.transpose(1, 2)).flatten(1).index_select(1, self.pairs)
        return self.top(torch.cat([x, products], 1))[:, 0]


def random_batch(size: int, dtype: torch.dtype) -> list[torch.Tensor]:
    return [torch.rand(size, DENSE_FEATURES, dtype=dtype),
            torch.stack([torch.randint(rows, (size,)) for rows in TABLE_ROWS])]


def uploader(batches: list[list[torch.Tensor]]) -> Work:
    """Each call uploads the next of the batches from pinned memory, into the first's tensors."""
    targets = batches[0]
    pinned = itertools.cycle([[part.cpu().pin_memory() for part in batch] for batch in batches])

    def upload() -> None:
        for target, source in zip(targets, next(pinned)):
            target.copy_(source, non_blocking=True)

    return upload


def ranking() -> Work:
    """Uploads the features of the candidates, scores them in a graph, and downloads the scores."""
    model = DLRM(torch.float16).eval()
    batches = [random_batch(CANDIDATES, torch.float16) for _ in range(HOST_BATCHES)]
    (dense, ids), upload = batches[0], uploader(batches)
    scores = torch.zeros(CANDIDATES)
    host_scores = scores.cpu().pin_memory()
    score = captured(lambda: scores.copy_(model(dense, ids).sigmoid()))

    def request() -> None:
        upload()
        score()
        host_scores.copy_(scores, non_blocking=True)

    return request


def training() -> Work:
    """Mixed-precision training with sparse gradients. Each step uploads its batch."""
    model = DLRM(torch.float32)
    batches = [[*random_batch(TRAINING_BATCH, torch.float32), torch.rand(TRAINING_BATCH).round()]
               for _ in range(HOST_BATCHES)]
    (dense, ids, clicks), upload = batches[0], uploader(batches)

    def loss() -> torch.Tensor:
        upload()
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(dense, ids)
        return functional.binary_cross_entropy_with_logits(logits.float(), clicks)

    return training_step(torch.optim.SGD(model.parameters(), 0.1), loss)


REQUESTS = {"dlrm ranking": ranking}
STEPS = {"dlrm training": training}
