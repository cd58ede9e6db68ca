"""The paper's four models, as the biases that each enables (its Table 1)."""

from collections.abc import Iterable
from enum import StrEnum

ACTIVE_VARIANCE_THRESHOLD = 0.01  # a latent is active if its variance exceeds this
LATENT_COUNT = 10  # of the variational models: five positions and their velocities
WIDE_LATENT_COUNT = 20  # used if all of those are active


class Variant(StrEnum):
    """An inner autoencoder of the paper."""

    BASELINE = "baseline"
    PI_AE = "pi-ae"
    PI_VAE = "pi-vae"
    HPI_VAE = "hpi-vae"

    @property
    def is_paired(self) -> bool:
        """Whether the latents are pairs of a position and its time derivative."""
        return self is not Variant.BASELINE

    @property
    def is_variational(self) -> bool:
        """Whether the loss has KL and continuity terms, and the model selects its own dimension."""
        return self in (Variant.PI_VAE, Variant.HPI_VAE)

    @property
    def has_hamiltonian(self) -> bool:
        """Whether the loss includes Hamilton's equations."""
        return self is Variant.HPI_VAE


class Bottleneck(StrEnum):
    """The latent of the outer autoencoder: keypoints, or the paper's dense vector."""

    POINTS = "points"
    DENSE = "dense"


def sort_model_names(models: Iterable[str]) -> list[str]:
    """Return the distinct `models` (each a variant and an optional tag) in the paper's order."""
    return sorted(dict.fromkeys(models), key=lambda m: [not m.startswith(v) for v in Variant])
