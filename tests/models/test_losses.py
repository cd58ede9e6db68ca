"""The loss functions, against closed forms."""

import numpy as np
import torch

from statevar.models.losses import compute_kl_divergence


def test_compute_kl_divergence_matches_normal_and_uniform_priors():
    mean, sigma = torch.tensor(0.7), torch.tensor(0.05)
    posterior = torch.distributions.Normal(mean, sigma)
    linear = torch.distributions.kl_divergence(posterior, torch.distributions.Normal(0, 1))
    angular = np.log(2 * np.pi) - posterior.entropy()
    actual = compute_kl_divergence(mean, sigma.log(), torch.tensor([False, True]))
    torch.testing.assert_close(actual, torch.stack([linear, angular]), atol=1e-3, rtol=0)
