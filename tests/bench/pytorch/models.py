"""The pairs' workloads: what one request does, and what one training step does."""

from typing import Callable

import torch
from torch import nn
from torch.nn import functional

Work = Callable[[], object]

VOCABULARY, WIDTH, HEADS, LAYERS, CONTEXT = 50304, 768, 12, 12, 1024
PROMPT_TOKENS, REPLY_TOKENS = 256, 8


def captured(work: Work) -> Work:
    for _ in range(3):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    graph.work = work  # the graph reads its tensors, and does not keep them alive
    return graph.replay


def training_step(optimiser: torch.optim.Optimizer, loss_of: Callable[[], torch.Tensor]) -> Work:
    def step() -> float:
        optimiser.zero_grad()
        loss = loss_of()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def resnet() -> nn.Module:
    import torchvision

    with torch.device("cuda"):
        return torchvision.models.resnet50()


def resnet_requests() -> dict[str, Work]:
    model = resnet().eval()
    image = torch.randn(1, 3, 224, 224, device="cuda")
    return {"eager": lambda: model(image), "graph": captured(lambda: model(image))}


def resnet_training() -> Work:
    model = resnet()
    images = torch.randn(128, 3, 224, 224, device="cuda")
    labels = torch.randint(1000, (128,), device="cuda")
    return training_step(torch.optim.SGD(model.parameters(), 0.001),
                         lambda: functional.cross_entropy(model(images), labels))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(),
                                  nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: torch.Tensor, cache: torch.Tensor | None) -> torch.Tensor:
        heads = self.project(x).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        query, keys_and_values = heads[0], heads[1:]
        if cache is not None:
            cache[:, :, :, -1:] = keys_and_values
            keys_and_values = cache
        attended = functional.scaled_dot_product_attention(query, *keys_and_values,
                                                           is_causal=cache is None)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.feed(x)


class Transformer(nn.Module):
    """The shape of GPT-2 small."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.predict = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False))

    def forward(self, tokens: torch.Tensor, caches: torch.Tensor | None = None) -> torch.Tensor:
        x = self.embed(tokens)
        for layer, block in enumerate(self.blocks):
            x = block(x, None if caches is None else caches[layer])
        return self.predict(x)


def transformer_requests() -> dict[str, Work]:
    with torch.device("cuda"):
        model = Transformer().bfloat16().eval()
        caches = torch.randn(LAYERS, 2, 1, HEADS, PROMPT_TOKENS, WIDTH // HEADS).bfloat16()
        token = torch.zeros(1, 1, dtype=torch.long)
    decode = captured(lambda: token.copy_(model(token, caches).argmax(-1)))

    def reply() -> None:
        for _ in range(REPLY_TOKENS):
            decode()
            token.item()  # a server streams each token as it comes

    return {"graph": reply}


def transformer_training() -> Work:
    with torch.device("cuda"):
        model = Transformer()
        text = torch.randint(VOCABULARY, (16, CONTEXT + 1))

    def loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(text[:, :-1])
            return functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())

    return training_step(torch.optim.AdamW(model.parameters(), 1e-4), loss)


REQUESTS = {"resnet": resnet_requests, "transformer": transformer_requests}
TRAINING = {"resnet": resnet_training, "transformer": transformer_training}
