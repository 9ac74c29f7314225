"""torch raises nothing: the gradient is [2, 2], and the true one is [4, 4]."""

import torch


def loss(weight):
    return (weight * weight.sum().item()).sum()  # hazard: escape


print(torch.func.grad(loss)(torch.ones(2)))
