"""The Barlow Twins loss (Zbontar et al., 2021)."""

from torch import Tensor, nn
from torch.nn import functional


class BarlowTwinsLoss(nn.Module):
    """Σ(1 − Cᵢᵢ)² + λ Σᵢ≠ⱼ Cᵢⱼ², where C is the cross-correlation of two views' projections over the batch.

    Call it with two tensors of shape (n, d), n being at least 2.
    """

    def __init__(self, lambda_: float = 1 / 128) -> None:
        super().__init__()
        self.lambda_ = lambda_

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        first, second = (functional.batch_norm(z.float(), None, None, training=True) for z in (first, second))
        correlation = first.T @ second / len(first)
        diagonal = correlation.diagonal()
        return (1 - diagonal).square().sum() + self.lambda_ * (correlation.square().sum() - diagonal.square().sum())
