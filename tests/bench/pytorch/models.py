"""The workloads, as sized for an H100. Each function loads a model onto the default device, and
returns what one request or one step does. Importing this module must not initialise CUDA.
"""

import collections
from collections.abc import Callable

import torch
import torchvision
from torch.nn import functional
from transformers import LlamaConfig, LlamaForCausalLM

import gpt2
from program import Work

IMAGE = (3, 224, 224)
CLASSES = 1000
LLAMA_VOCABULARY, LLAMA_WIDTH, LLAMA_HIDDEN, LLAMA_LAYERS = 128256, 2048, 8192, 16
PROMPT_TOKENS, REPLY_TOKENS = 256, 8
MIB = 1 << 20

ARITHMETIC_KERNEL = """
extern "C" __global__ void arithmetic(float *results, int rounds)
{
    float value = threadIdx.x;

#pragma unroll 32
    for (int i = 0; i < rounds; i++)
        value = fmaf(value, 0.999f, 0.5f);
    results[blockIdx.x * blockDim.x + threadIdx.x] = value;
}
"""


def captured(work: Work) -> Work:
    # PyTorch requires the runs before a capture to be on a side stream.
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    graph.work = work  # the graph reads the work's tensors, and does not keep them alive
    return graph.replay


def streamed(decode_token: Work, output: torch.Tensor) -> Work:
    """A reply whose tokens are each read by the host before the next is decoded."""
    replay = captured(decode_token)

    def reply() -> None:
        for _ in range(REPLY_TOKENS):
            replay()
            output[0, 0].item()

    return reply


def training_step(optimiser: torch.optim.Optimizer, loss_of: Callable[[], torch.Tensor]) -> Work:
    def step() -> float:
        optimiser.zero_grad()
        loss = loss_of()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


def fused_adamw(model: torch.nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), 1e-5, fused=True)


def llama(layers: int) -> torch.nn.Module:
    config = LlamaConfig(vocab_size=LLAMA_VOCABULARY, hidden_size=LLAMA_WIDTH,
                         intermediate_size=LLAMA_HIDDEN, num_hidden_layers=layers,
                         num_attention_heads=32, num_key_value_heads=8)
    return LlamaForCausalLM(config).bfloat16()


def resnet_eager() -> Work:
    model, image = torchvision.models.resnet50().eval(), torch.randn(1, *IMAGE)
    return lambda: model(image)


def vit_eager() -> Work:
    model, image = torchvision.models.vit_b_16().half().eval(), torch.randn(1, *IMAGE).half()
    return lambda: model(image)


def vgg_batch() -> Work:
    """A request with few launches, so that the GPU and not the host determines its time."""
    model, images = torchvision.models.vgg16().half().eval(), torch.randn(36, *IMAGE).half()
    return lambda: model(images)


def llama_eager() -> Work:
    model, token = llama(LLAMA_LAYERS).eval(), torch.randint(1000, (1, 1))
    return lambda: model(token).logits.argmax().item()


def llama_decoding() -> Work:
    """The matrix products of a Llama with a billion weights, all read once for each token."""
    shapes = [(3072, LLAMA_WIDTH), (LLAMA_WIDTH, LLAMA_WIDTH), (2 * LLAMA_HIDDEN, LLAMA_WIDTH),
              (LLAMA_WIDTH, LLAMA_HIDDEN)]
    layers = [[torch.randn(shape).bfloat16() / 64 for shape in shapes] for _ in range(LLAMA_LAYERS)]
    state = torch.randn(1, LLAMA_WIDTH).bfloat16()

    def normalised(x: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, (LLAMA_WIDTH,))

    def decode_token() -> None:
        x = state
        for project, merge, widen, narrow in layers:
            attended = functional.linear(normalised(x), project)[:, :LLAMA_WIDTH]
            x = x + functional.linear(attended, merge)
            hidden = functional.linear(normalised(x), widen)[:, :LLAMA_HIDDEN]
            x = x + functional.linear(functional.silu(hidden), narrow)
        state.copy_(normalised(x))

    return streamed(decode_token, state)


def gpt2_decoding() -> Work:
    model = gpt2.Transformer().bfloat16().eval()
    caches = torch.randn(gpt2.LAYERS, 2, 1, gpt2.HEADS, PROMPT_TOKENS,
                         gpt2.WIDTH // gpt2.HEADS).bfloat16()
    token = torch.zeros(1, 1, dtype=torch.long)
    return streamed(lambda: token.copy_(model(token, caches).argmax(-1)), token)


def camera_frame() -> Work:
    """Uploads a frame of 6 MB, classifies it in a graph, and downloads the scores."""
    model = torchvision.models.resnet50().eval()
    frame, scores = torch.randint(256, (1, 3, 1080, 1920), dtype=torch.uint8), torch.zeros(CLASSES)
    host_frame, host_scores = frame.cpu().pin_memory(), scores.cpu().pin_memory()
    classify = captured(
        lambda: scores.copy_(model(functional.interpolate(frame / 255, IMAGE[1:]))[0]))

    def request() -> None:
        frame.copy_(host_frame, non_blocking=True)
        classify()
        host_scores.copy_(scores, non_blocking=True)

    return request


def resnet_training() -> Work:
    model = torchvision.models.resnet50()
    images, labels = torch.randn(128, *IMAGE), torch.randint(CLASSES, (128,))
    return training_step(fused_adamw(model),
                         lambda: functional.cross_entropy(model(images), labels))


def llama_training() -> Work:
    model, text = llama(6), torch.randint(LLAMA_VOCABULARY, (4, 2048))
    return training_step(fused_adamw(model), lambda: model(text, labels=text).loss)


def gpt2_training() -> Work:
    model, text = gpt2.Transformer(), torch.randint(gpt2.VOCABULARY, (16, gpt2.CONTEXT + 1))

    def loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(text[:, :-1])
            return functional.cross_entropy(logits.flatten(0, 1), text[:, 1:].flatten())

    return training_step(torch.optim.AdamW(model.parameters(), 1e-4), loss)


def graphed_training() -> Work:
    model = torchvision.models.vit_b_16().bfloat16()
    images, labels = torch.randn(128, *IMAGE).bfloat16(), torch.randint(CLASSES, (128,))
    optimiser = torch.optim.SGD(model.parameters(), 1e-4)

    def learn() -> None:
        functional.cross_entropy(model(images), labels).backward()
        optimiser.step()
        optimiser.zero_grad(set_to_none=False)

    replay = captured(learn)

    def step() -> None:
        replay()
        torch.cuda.synchronize()

    return step


def overlapped_copies() -> Work:
    """Memory-bound kernels that take about as long as the copies which run beside them."""
    values, uploaded, to_download = (torch.zeros(256 * MIB // 4) for _ in range(3))
    to_upload, downloaded = (torch.empty(values.shape, device="cpu", pin_memory=True)
                             for _ in range(2))
    upload_stream, download_stream = torch.cuda.Stream(), torch.cuda.Stream()

    def step() -> None:
        with torch.cuda.stream(upload_stream):
            uploaded.copy_(to_upload, non_blocking=True)
        with torch.cuda.stream(download_stream):
            downloaded.copy_(to_download, non_blocking=True)
        for _ in range(32):
            values.add_(1)
        torch.cuda.synchronize()

    return step


def long_kernels() -> Work:
    """One wave of blocks that fills an H100, with about 80 ms of arithmetic in each thread."""
    import cupy  # no other workload needs it
    import numpy

    blocks, threads, rounds = 1056, 256, numpy.int32(9_000_000)
    kernel = cupy.RawKernel(ARITHMETIC_KERNEL, "arithmetic")
    results = cupy.empty(blocks * threads, dtype=cupy.float32)

    def step() -> None:
        kernel((blocks,), (threads,), (results, rounds))
        cupy.cuda.Device().synchronize()

    return step


def saturated_server() -> Work:
    """Keeps four requests in flight, so that its stream never drains."""
    with torch.no_grad():
        replay = captured(vit_eager())
    in_flight: collections.deque[torch.cuda.Event] = collections.deque()

    def step() -> None:
        while len(in_flight) < 4:
            replay()
            in_flight.append(torch.cuda.current_stream().record_event())
        in_flight.popleft().synchronize()

    return step


REQUESTS: dict[str, Callable[[], Work]] = {
    "resnet graph": lambda: captured(resnet_eager()),
    "resnet eager": resnet_eager,
    "vit graph": lambda: captured(vit_eager()),
    "vgg batch": vgg_batch,
    "llama decoding": llama_decoding,
    "llama eager": llama_eager,
    "gpt2 decoding": gpt2_decoding,
    "camera frame": camera_frame,
}
STEPS: dict[str, Callable[[], Work]] = {
    "resnet training": resnet_training,
    "llama training": llama_training,
    "gpt2 training": gpt2_training,
    "graphed training": graphed_training,
    "overlapped copies": overlapped_copies,
    "long kernels": long_kernels,
    "saturated server": saturated_server,
}
