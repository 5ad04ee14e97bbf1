"""Sampling from and training DiT-B/2, a diffusion transformer for images of 256 by 256 pixels."""

import copy
import math

import torch
from torch import nn
from torch.nn import functional

from models import CLASSES, captured, fused_adamw, training_step
from program import Work

LATENT, PATCH = (4, 32, 32), 2
WIDTH, HEADS, LAYERS, FREQUENCIES = 768, 12, 12, 128
TIMESTEPS, SAMPLED_TIMESTEPS = 1000, (999, 749, 499, 249)
NO_CLASS, GUIDANCE = CLASSES, 4
TRAINING_BATCH, LABEL_DROPOUT, AVERAGE_DECAY = 128, 0.1, 0.9999


def modulated(x: torch.Tensor, shift: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, (WIDTH,), eps=1e-6) * (1 + scale) + shift


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.modulate = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, 6 * WIDTH))
        self.project, self.merge = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.feed = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU("tanh"),
                                  nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x: torch.Tensor, condition: torch.Tensor) -> torch.Tensor:
        shift, scale, gain, feed_shift, feed_scale, feed_gain = (
            self.modulate(condition).chunk(6, -1))
        heads = self.project(modulated(x, shift, scale)).unflatten(-1, (3, HEADS, -1))
        attended = functional.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4))
        x = x + gain * self.merge(attended.transpose(1, 2).flatten(2))
        return x + feed_gain * self.feed(modulated(x, feed_shift, feed_scale))


class DiT(nn.Module):
    """Predicts the noise in a latent image, given the timestep and the image's class."""

    def __init__(self) -> None:
        super().__init__()
        channels, side, _ = LATENT
        self.embed_patches = nn.Conv2d(channels, WIDTH, PATCH, PATCH)
        self.register_buffer("positions", torch.randn((side // PATCH) ** 2, WIDTH))
        self.embed_time = nn.Sequential(nn.Linear(2 * FREQUENCIES, WIDTH), nn.SiLU(),
                                        nn.Linear(WIDTH, WIDTH))
        self.embed_class = nn.Embedding(CLASSES + 1, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(LAYERS))
        self.modulate = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, 2 * WIDTH))
        self.predict = nn.Linear(WIDTH, channels * PATCH * PATCH)

    def forward(self, latents: torch.Tensor, times: torch.Tensor,
                labels: torch.Tensor) -> torch.Tensor:
        angles = times[:, None] * torch.logspace(0, -4, FREQUENCIES, device=times.device)
        waves = torch.cat([angles.cos(), angles.sin()], -1).to(latents.dtype)
        condition = (self.embed_time(waves) + self.embed_class(labels))[:, None]
        patches = self.embed_patches(latents)
        x = patches.flatten(2).transpose(1, 2).contiguous() + self.positions
        for block in self.blocks:
            x = block(x, condition)
        x = self.predict(modulated(x, *self.modulate(condition).chunk(2, -1)))
        return functional.pixel_shuffle(x.transpose(1, 2).unflatten(2, patches.shape[2:]), PATCH)


def signal_fractions() -> torch.Tensor:
    """The part of a noised image's variance that is still the image's, at each timestep."""
    return (1 - torch.linspace(1e-4, 0.02, TIMESTEPS)).cumprod(0)


def sampling() -> Work:
    """Four DDIM steps with classifier-free guidance. The model is a graph; the sampler is eager."""
    model = DiT().bfloat16().eval()
    inputs, outputs = torch.zeros(2, *LATENT).bfloat16(), torch.zeros(2, *LATENT)
    times, labels = torch.zeros(2), torch.tensor([0, NO_CLASS])
    predict_noise = captured(lambda: outputs.copy_(model(inputs, times, labels)))
    signals = [*signal_fractions()[list(SAMPLED_TIMESTEPS)].tolist(), 1]

    def request() -> torch.Tensor:
        x = torch.randn_like(outputs[0])
        for timestep, signal, next_signal in zip(SAMPLED_TIMESTEPS, signals, signals[1:]):
            inputs.copy_(x)
            times.fill_(timestep)
            predict_noise()
            noise = torch.lerp(outputs[1], outputs[0], GUIDANCE)
            image = (x - math.sqrt(1 - signal) * noise) / math.sqrt(signal)
            x = math.sqrt(next_signal) * image + math.sqrt(1 - next_signal) * noise
        return x.cpu()

    return request


def training() -> Work:
    """Mixed-precision training, which also keeps a moving average of the weights."""
    model, signals = DiT(), signal_fractions()
    weights, averages = list(model.parameters()), list(copy.deepcopy(model).parameters())
    images, labels = torch.randn(TRAINING_BATCH, *LATENT), torch.randint(CLASSES, (TRAINING_BATCH,))
    update_averages = torch.optim.swa_utils.get_ema_multi_avg_fn(AVERAGE_DECAY)

    def loss() -> torch.Tensor:
        times, noise = torch.randint_like(labels, TIMESTEPS), torch.randn_like(images)
        signal = signals[times][:, None, None, None]
        dropped = torch.rand_like(labels, dtype=torch.float32) < LABEL_DROPOUT
        with torch.autocast("cuda", torch.bfloat16):
            predicted = model(signal.sqrt() * images + (1 - signal).sqrt() * noise, times,
                              labels.masked_fill(dropped, NO_CLASS))
        return functional.mse_loss(predicted.float(), noise)

    optimiser = fused_adamw(model)
    optimiser.register_step_post_hook(lambda *_: update_averages(averages, weights, None))
    return training_step(optimiser, loss)


REQUESTS = {"dit sampling": sampling}
STEPS = {"dit training": training}
