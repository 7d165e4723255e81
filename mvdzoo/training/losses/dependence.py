"""Step 4: how much the specific codes tell about the cluster."""

import torch
from torch import Tensor

BANDWIDTHS = (0.25, 1.0)  # of the Gaussian kernels, as squared distance per dimension


def dependence_loss(codes: Tensor, clusters: Tensor) -> Tensor:
    """A kernel measure of dependence (HSIC, with a delta kernel on the clusters).

    It is the mean similarity of two codes from one cluster less that of any two codes, so it is
    0 in expectation when the code is independent of the cluster. Codes are standardised first:
    shrinking a dimension does not hide what it leaks.
    """
    codes = codes.float() - codes.float().mean(0)
    codes = codes / (codes.square().mean(0) + 1e-6).sqrt()
    lengths = codes.square().sum(1)
    distance = torch.addmm(lengths[:, None] + lengths, codes, codes.T, alpha=-2) / codes.shape[1]
    kernel = sum((distance * (-1 / width)).exp() for width in BANDWIDTHS)
    others = 1 - torch.eye(len(codes), device=codes.device)
    same = (clusters[:, None] == clusters) * others
    partners = same.sum(1, keepdim=True)
    weights = (same / partners.clamp_min(1) - others / max(len(codes) - 1, 1)) * (partners > 0)
    return (kernel * weights).sum() / len(codes)
