"""Muon's orthogonalization and batching."""

import torch

from statevar.training.muon import Muon, orthogonalize_matrices


def test_orthogonalize_matrices_keeps_singular_vectors_and_equalizes_singular_values():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(3, 20, 50), full_matrices=False)
    result = orthogonalize_matrices(left * torch.logspace(3, 1, 20) @ right)
    projected = left.mT @ result @ right.mT
    singular_values = projected.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(projected, singular_values.diag_embed(), atol=5e-3, rtol=0)
    assert 0.6 < singular_values.min() < singular_values.max() < 1.3


def test_muon_update_is_independent_of_other_kernels_in_batch():
    def update_first_kernel(shapes):
        kernels = []
        for shape in shapes:
            torch.manual_seed(0)
            kernels.append(torch.zeros(shape).to(memory_format=torch.channels_last))
            kernels[-1].grad = torch.randn_like(kernels[-1])
        Muon([{"params": kernels, "lr": torch.tensor(0.1)}], momentum=0.85).step()
        return kernels[0]

    unbatched = update_first_kernel([(12, 4, 1, 1)])
    torch.testing.assert_close(update_first_kernel([(12, 4, 1, 1), (16, 8, 3, 3)]), unbatched)
    assert (unbatched * unbatched.grad).sum() < 0
