"""A functional neural process (Louizos et al., 2019): each row listens to the reference points near it."""

import torch
from torch import Tensor, nn

from bfx.engine.forecast.networks.gaussian import Decoder
from bfx.engine.forecast.networks.training import Network
from bfx.kernels import Array

_DIMENSIONS = 16
_GEARING = 0.2  # The embedding moves slowly, or it would fold unfamiliar inputs onto familiar ones.
_REACH = 0.35  # The kernel's variance, where a typical row lies at a squared distance of 1 from the centre


class FunctionalProcess(Network):
    """Rows and reference points share an embedding, and an edge joins them with a chance that falls with
    distance. A row's latent value has a normal prior, which its parents' labels move and narrow.

    Edges enter by their expectation and the latent value is integrated out, so nothing is sampled.
    """

    def __init__(
        self, points: Array, labels: Array, sample: Array, width: int, seed: int, device: str
    ) -> None:
        super().__init__(seed, device)
        self.points, self.labels = self.tensor(points), self.tensor(labels / (labels.std() + 1e-6))
        start = torch.randn(points.shape[1], _DIMENSIONS, generator=self.generator, device=self.device)
        self.spread = (self.tensor(sample) @ start).var(0).sum().sqrt() + 1e-6
        # Weight decay pulls the learned part to zero, which leaves the distances as they began.
        self.start, self.change = start, nn.Parameter(torch.zeros_like(start))
        self.decoder = Decoder(self, points.shape[1], 1, (width, width // 2), _GEARING)

    def latent(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(row, 1) mean and variance. A row with no parents keeps the standard normal."""
        embedding = (self.start + _GEARING * self.change) / (self.spread * _REACH**0.5)
        own, theirs = x @ embedding, self.points @ embedding
        lengths = own.square().sum(1, keepdim=True) + theirs.square().sum(1)
        edges = torch.addmm(lengths, own, theirs.T, beta=-0.5).clamp(min=-30).exp()
        variance = 1 / (1 + edges.sum(1, keepdim=True))
        return (edges @ self.labels)[:, None] * variance, variance

    def loss(self, *batch: Tensor) -> Tensor:
        x, y = batch
        mean, variance = self.latent(x)
        label = self.decoder.forward(x, mean)
        doubt = self.decoder.direct.square() * variance[:, 0]
        return label._replace(deviation=(label.deviation.square() + doubt).sqrt()).misfit(y)

    @torch.no_grad()
    def predict(self, x: Array) -> tuple[Array, Array, Array]:
        """(row,) the label's mean and noise deviation, and the latent variance."""
        inputs = self.tensor(x)
        mean, variance = self.latent(inputs)
        label = self.decoder.forward(inputs, mean)
        return label.mean.cpu().numpy(), label.deviation.cpu().numpy(), variance[:, 0].cpu().numpy()
