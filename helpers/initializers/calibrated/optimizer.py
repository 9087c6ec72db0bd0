"""A preconditioned optimizer that gets far in a few hundred updates.

The gradients of embeddings crowd into a few directions, where plain steps overshoot while the other
directions barely move. Steps are therefore taken in whitened coordinates, which even those out.
"""

import torch
from torch import Tensor

_SHARED_FEATURES = 256
_DAMPING = 0.3


class SecondMoment:
    """A running second moment of vectors, [d, d], in units of their variance."""

    def __init__(self) -> None:
        self.count = 0

    def add(self, vectors: Tensor) -> None:
        moment = vectors.T @ vectors / len(vectors)
        self.count += 1
        mean = vectors.mean(0)
        if self.count == 1:
            self._moment, self._mean = moment, mean
        self._moment.lerp_(moment, max(0.05, 1 / self.count))
        self._mean.lerp_(mean, max(0.05, 1 / self.count))

    def relative(self) -> Tensor:
        variance = (self._moment.diagonal() - self._mean.square()).mean()
        return self._moment / variance.clamp(min=1e-6 * self._moment.diagonal().mean() + 1e-30)


def whitener(moment: Tensor) -> Tensor:
    """The whitening matrix P, such that P @ P.T is the inverse of `moment`, damped."""
    device = "cpu" if moment.device.type == "mps" else moment.device  # MPS has no float64
    eye = torch.eye(len(moment), dtype=torch.float64, device=device)
    # For nearly constant vectors, the moment's fp32 rounding error exceeds the usual damping.
    damping = max(_DAMPING, 1e-6 * float(moment.diagonal().sum()))
    factor = torch.linalg.cholesky(moment.to(device).double() + damping * eye)
    return torch.linalg.solve_triangular(factor, eye, upper=False).T.float().to(moment.device)


def shared_features(rows: Tensor, frequencies: Tensor) -> Tensor:
    """[K, F]: the principal components of `rows`, weighted by `frequencies`, and a constant.

    A step along a feature updates all tokens that have it, so rare ones learn from frequent ones.
    """
    centred = rows - frequencies @ rows
    weighted = centred * frequencies.sqrt()[:, None]
    _, sizes, axes = torch.svd_lowrank(weighted, min(_SHARED_FEATURES, *rows.shape))
    features = centred @ axes / (sizes.square() + weighted.square().sum() / rows.shape[1]).sqrt()
    features = (features / features.square().sum(1).mean().sqrt()).nan_to_num(0, 0, 0)
    return torch.nn.functional.pad(features, (0, 1), value=0.5)


class WhitenedAdam:
    """Updates `rows` in place: each by its own gradient, and all by a linear map of `features`.

    As in Adam, a gradient is divided by its recent size; but that is one number per row, with
    `floor` times the mean added, so that a token with little evidence updates little.
    """

    def __init__(
        self, rows: Tensor, features: Tensor, own_lr: float, shared_lr: float, floor: float
    ) -> None:
        self.rows, self.features, self.floor, self.count = rows, features, floor, 0
        self.lrs = torch.tensor([own_lr] * len(rows) + [shared_lr] * features.shape[1])
        self.lrs = self.lrs.to(rows.device)
        self.momentum = rows.new_zeros(len(self.lrs), rows.shape[1])
        self.size = torch.zeros_like(self.lrs)

    def step(self, gradient: Tensor, whiten: Tensor, schedule: float) -> None:
        """`gradient` [K, d] is multiplied by `whiten` already. `schedule` scales the step."""
        self.count += 1
        own = len(self.rows)
        both = torch.cat([gradient, self.features.T @ gradient])
        self.momentum.lerp_(both, 0.4)
        self.size.lerp_(both.square_().mean(1), max(0.02, 1 / self.count))
        sizes = torch.cat([s + self.floor * s.mean() for s in (self.size[:own], self.size[own:])])
        updates = self.momentum * (schedule * self.lrs / (sizes.sqrt() + 1e-30))[:, None]
        self.rows.addmm_(updates[:own].addmm_(self.features, updates[own:]), whiten.T, alpha=-1)
