"""MoCo's loss and queue (He et al., 2020)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class MoCoLoss(nn.Module):
    """InfoNCE of each query against its key, with a queue of earlier keys as the negatives.

    Call it as ``loss(queries, keys, ids)``. The keys join the queue first, so that even the first batch has
    negatives; a key with the query's own id is never one.

    Parameters
    ----------
    n_features : int
    queue_size : int, default=4096
    temperature : float, default=0.2
    """

    queue: Tensor
    queue_ids: Tensor

    def __init__(self, n_features: int, queue_size: int = 4096, temperature: float = 0.2) -> None:
        super().__init__()
        self.temperature = temperature
        self.register_buffer("queue", torch.empty(0, n_features), persistent=False)
        self.register_buffer("queue_ids", torch.empty(0, dtype=torch.long), persistent=False)
        self.queue_size = queue_size

    def forward(self, queries: Tensor, keys: Tensor, ids: Tensor) -> Tensor:
        queries, keys = functional.normalize(queries), functional.normalize(keys.detach())
        self.queue = torch.cat([self.queue, keys])[-self.queue_size :]
        self.queue_ids = torch.cat([self.queue_ids, ids])[-self.queue_size :]
        negatives = (queries @ self.queue.T).masked_fill_(ids[:, None] == self.queue_ids, -torch.inf)
        logits = torch.cat([(queries * keys).sum(dim=1, keepdim=True), negatives], dim=1)
        return functional.cross_entropy(logits / self.temperature, ids.new_zeros(len(ids)))
