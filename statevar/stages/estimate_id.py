"""Stage 3: outer.h5 to dimension.h5."""

from statevar.dimension.config import EstimatorConfig
from statevar.dimension.estimators import estimate_state_dimension
from statevar.numerics.devices import initialize_device
from statevar.storage.artifacts import DimensionArtifact, OuterArtifact
from statevar.storage.filenames import DIMENSION_FILE, OUTER_FILE
from statevar.storage.header import describe_configs
from statevar.storage.outputs import check_outputs
from statevar.storage.run_directory import RunDirectory


def estimate_id(
    directory: RunDirectory,
    *,
    seed: int = 0,
    device: str | None = None,
    reuse: bool = False,
    config: EstimatorConfig = EstimatorConfig(),
) -> DimensionArtifact:
    """Estimate the intrinsic dimension of the outer latents.

    With `reuse`, a current result of the same seed is returned without computing.
    """
    torch_device = initialize_device(device, seed)
    if reuse and directory.is_current(DIMENSION_FILE, {}, seed):
        return directory.read(DIMENSION_FILE, DimensionArtifact)
    check_outputs(*directory.list_outputs(DIMENSION_FILE))
    outer = directory.read(OUTER_FILE, OuterArtifact)
    latents = outer.preprocessing.transform_latents(outer.fit.latents)
    pairs, single_frames = estimate_state_dimension(
        latents.values, latents.timeline, latents.lag, torch_device, config
    )
    result = DimensionArtifact(
        settings={},
        seed=seed,
        dependencies={OUTER_FILE: outer.id},
        config=describe_configs(config),
        pairs=pairs,
        single_frames=single_frames,
    )
    directory.write(DIMENSION_FILE, result)
    return result
