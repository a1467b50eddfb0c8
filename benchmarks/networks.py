"""Fitting one of the prior's networks."""

import numpy as np
import torch

from em_pipeline.scoring.network import Network

WIDTH, MEMBERS, STEPS, BATCH = 32, 3, 3000, 512
LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.15
# Noise on the inputs, in standard deviations. Features of a whole set get more, or they would serve to recognise it.
NOISE, NOISE_ON_A_SET = 0.15, 0.35
OF_A_SET = ("matched", "repeated", "few_records", "weights_support", "size_ratio", "partnered", "matches_slipping")
_NOISE_BATCHES = 32
_LEAST_SPREAD = 0.15  # a feature that is seldom set is not blown up


def fit_network(names: list[str], inputs: np.ndarray, same: np.ndarray, weights: np.ndarray, seed: int) -> Network:
    """Several small networks are trained side by side, and joined into one that averages them."""
    torch.manual_seed(seed)
    drawn = np.random.default_rng(seed).choice(len(same), (STEPS, MEMBERS, BATCH), p=weights / weights.sum())
    typical = inputs[drawn[:100].ravel()]
    mean, spread = typical.mean(axis=0), np.maximum(typical.std(axis=0), _LEAST_SPREAD)
    x, y = torch.from_numpy(inputs - mean).div_(torch.from_numpy(spread)), torch.tensor(same, dtype=torch.float32)
    noise = torch.tensor([NOISE_ON_A_SET if any(word in name for word in OF_A_SET) else NOISE for name in names])
    noises = torch.randn(_NOISE_BATCHES, MEMBERS, BATCH, len(names)) * noise
    shapes = [(len(names), WIDTH), (WIDTH, WIDTH), (WIDTH, 1)]
    matrices = [(torch.randn(MEMBERS, *shape) / shape[0] ** 0.5).requires_grad_() for shape in shapes]
    biases = [torch.zeros(MEMBERS, 1, shape[1], requires_grad=True) for shape in shapes]
    groups = [{"params": matrices}, {"params": biases, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=STEPS)
    for step, batch in enumerate(torch.from_numpy(drawn)):
        values = x.index_select(0, batch.ravel()).view(MEMBERS, BATCH, -1).add_(noises[step % len(noises)])
        for number, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
            values = torch.baddbmm(bias, values.relu() if number else values, matrix)
        optimizer.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(values[..., 0], y[batch]).backward()
        optimizer.step()
        schedule.step()
    first = torch.cat(list(matrices[0]), dim=1).detach().numpy() / spread[:, None]
    layers = [
        (first, biases[0].detach().numpy().ravel() - mean @ first),
        (torch.block_diag(*matrices[1]).detach().numpy(), biases[1].detach().numpy().ravel()),
        (torch.cat(list(matrices[2])).detach().numpy() / MEMBERS, biases[2].detach().numpy().mean(axis=0)[0]),
    ]
    return Network(names, [(matrix.astype(np.float32), bias.astype(np.float32)) for matrix, bias in layers])
