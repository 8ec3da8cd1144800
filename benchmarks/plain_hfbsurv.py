"""The peer of our training: HFBSurv's equations as a plain eager PyTorch loop, with fused Adam."""

from itertools import combinations

import numpy as np
import torch
from torch import Tensor, nn


class PlainHfbsurv(nn.Module):
    def __init__(self, modalities: int, features: int) -> None:
        super().__init__()

        def each(before: int, after: int, bias: bool = False) -> nn.ModuleList:
            return nn.ModuleList(nn.Linear(before, after, bias) for _ in range(modalities))

        self.first, self.second = each(features, 80, True), each(80, 50, True)
        self.u, self.v, self.attend, self.cross = each(50, 400), each(50, 400), each(70, 1, True), each(70, 400)
        self.top = nn.Sequential(
            *(nn.Linear(90, 256), nn.Tanh(), nn.Dropout(0.25), nn.Linear(256, 64), nn.Tanh(), nn.Dropout(0.25)),
            nn.Linear(64, 1),
        )

    def forward(self, inputs: list[Tensor]) -> Tensor:
        scaled, weights = [], []
        for m, values in enumerate(inputs):
            f = self.second[m](self.first[m](values).tanh()).tanh()
            g = torch.cat([f, (self.u[m](f) * self.v[m](f)).view(-1, 20, 20).sum(2)], dim=1)
            weights.append(self.attend[m](g).sigmoid())
            scaled.append(weights[m] * g)
        projected = [layer(values) for layer, values in zip(self.cross, scaled, strict=True)]
        shares = [values.softmax(1) for values in scaled]
        pooled, scores = [], []
        for m, n in combinations(range(len(inputs)), 2):
            pooled.append((projected[m] * projected[n]).view(-1, 20, 20).sum(2))
            scores.append((weights[m] + weights[n]) / ((shares[m] * shares[n]).sum(1, keepdim=True) + 0.5))
        high = (torch.stack(scores).softmax(0) * torch.stack(pooled)).sum(0)
        return self.top(torch.cat([torch.stack(scaled).sum(0), high], dim=1))[:, 0]


def train_plain(
    tables: list[np.ndarray], time: np.ndarray, event: np.ndarray, rate: float, seed: int, device: str = "cpu"
) -> PlainHfbsurv:
    torch.manual_seed(seed)
    order = np.argsort(-time)
    inputs, died = [torch.tensor(table[order], device=device) for table in tables], event[order]
    weight = torch.tensor(died, dtype=torch.float32, device=device)
    network = PlainHfbsurv(len(tables), tables[0].shape[1]).to(device)
    optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
    for _ in range(100):
        optimiser.zero_grad()
        risk = network(inputs)
        penalty = nn.utils.parameters_to_vector(network.parameters()).abs().sum()
        (((risk.logcumsumexp(0) - risk) * weight).sum() + 3e-3 * penalty).backward()
        optimiser.step()
    return network.cpu().eval()
