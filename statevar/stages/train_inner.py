"""Stage 4: outer.h5 to inner-V.h5."""

from typing import Any

from statevar.dimension.config import DimensionConfig
from statevar.dimension.inner_fitting import fit_inner_model
from statevar.numerics.devices import initialize_device
from statevar.options import check_beta
from statevar.storage import filenames
from statevar.storage.artifacts import DimensionArtifact, InnerArtifact, OuterArtifact
from statevar.storage.checkpoints import resume_training
from statevar.storage.filenames import DIMENSION_FILE, OUTER_FILE
from statevar.storage.header import describe_configs
from statevar.storage.run_directory import RunDirectory
from statevar.training.config import InnerConfig
from statevar.variants import Variant


def train_inner(
    directory: RunDirectory,
    *,
    variant: Variant = Variant.HPI_VAE,
    beta: float | None = None,
    tag: str | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str | None = None,
    reuse: bool = False,
    config: InnerConfig = InnerConfig(),
    dimension_config: DimensionConfig = DimensionConfig(),
) -> InnerArtifact:
    """Train an inner autoencoder. If `beta` is None, a variational variant selects its own.

    With `reuse`, a current result of the same settings and seed is returned without training.
    """
    check_beta(variant, beta)
    torch_device = initialize_device(device, seed)
    filename = filenames.format_inner_filename(filenames.format_model_name(variant, tag))
    settings = {"variant": variant, "beta": beta, "tag": tag, "epochs": epochs}
    if reuse and directory.is_current(filename, settings, seed):
        return directory.read(filename, InnerArtifact)
    estimates = (
        None if variant.is_variational else directory.read(DIMENSION_FILE, DimensionArtifact)
    )
    outer = directory.read(OUTER_FILE, OuterArtifact, dependent=estimates)
    latents = outer.preprocessing.transform_latents(outer.fit.latents)
    dependencies = {OUTER_FILE: outer.id} | ({DIMENSION_FILE: estimates.id} if estimates else {})
    provenance: dict[str, Any] = {"settings": settings, "dependencies": dependencies}
    provenance |= {"seed": seed, "config": describe_configs(config, dimension_config)}
    with resume_training(directory, filename, provenance, torch_device) as checkpoints:
        fit = fit_inner_model(
            outer.fit,
            latents,
            variant,
            beta=beta,
            dimension=estimates.dimension if estimates else None,
            epochs=epochs,
            device=torch_device,
            inner_config=config,
            config=dimension_config,
        )
        result = InnerArtifact(
            **provenance,
            variant=variant,
            fit=fit,
            timeline=latents.timeline,
            outer_outliers=~latents.is_inlier,
            lag=latents.lag,
            resumed=checkpoints.resumed,
        )
        directory.write(filename, result)
    return result
