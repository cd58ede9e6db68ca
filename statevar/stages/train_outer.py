"""Stage 2: data.h5 to outer.h5."""

from typing import Any

from statevar.errors import StatevarError
from statevar.keypoints.config import PreprocessingConfig
from statevar.keypoints.preprocessing import fit_preprocessing
from statevar.storage.artifacts import OuterArtifact
from statevar.storage.checkpoints import resume_training
from statevar.storage.dataset import DatasetArtifact
from statevar.storage.filenames import DATA_FILE, OUTER_FILE
from statevar.storage.header import describe_configs
from statevar.storage.run_directory import RunDirectory
from statevar.torchrun import get_process_count, is_main_process
from statevar.training.config import OuterConfig
from statevar.training.distributed import is_equal_across_processes, join_process_group
from statevar.training.outer import fit_outer_model
from statevar.variants import Bottleneck


def train_outer(
    directory: RunDirectory,
    *,
    bottleneck: Bottleneck = Bottleneck.POINTS,
    epochs: int | None = None,
    seed: int = 0,
    device: str | None = None,
    reuse: bool = False,
    config: OuterConfig = OuterConfig(),
    preprocessing_config: PreprocessingConfig = PreprocessingConfig(),
) -> OuterArtifact:
    """Train the outer autoencoder, and fit the preprocessing of its latents.

    With `reuse`, a current result of the same settings and seed is returned without training.
    Under torchrun, every process calls this function and they train one model together.
    """
    settings = {"bottleneck": bottleneck, "epochs": epochs}
    with join_process_group(device, seed) as torch_device:
        if reuse and directory.is_current(OUTER_FILE, settings, seed):
            return directory.read(OUTER_FILE, OuterArtifact)
        dataset = directory.read(DATA_FILE, DatasetArtifact)
        provenance: dict[str, Any] = {"settings": settings, "dependencies": {DATA_FILE: dataset.id}}
        provenance |= {"seed": seed, "config": describe_configs(config, preprocessing_config)}
        if not is_equal_across_processes(str(provenance)):
            raise StatevarError(
                "The processes differ in their data.h5 or their flags. Give all the same command."
            )
        with resume_training(directory, OUTER_FILE, provenance, torch_device) as checkpoints:
            fit = fit_outer_model(
                dataset.frames,
                dataset.timeline,
                has_keypoints=bottleneck is Bottleneck.POINTS,
                epochs=epochs,
                device=torch_device,
                config=config,
            )
            result = OuterArtifact(
                **provenance,
                fit=fit,
                preprocessing=fit_preprocessing(
                    fit.latents,
                    fit.importance,
                    fit.frame_fvu,
                    dataset.timeline,
                    preprocessing_config,
                ),
                process_count=get_process_count(),
                resumed=checkpoints.resumed,
            )
            if is_main_process():
                directory.write(OUTER_FILE, result)
    return result
