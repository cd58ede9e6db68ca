"""Tuning values for training the networks."""

from dataclasses import dataclass

from statevar.keypoints.topology import TopologyConfig
from statevar.numerics.schedule import Schedule


@dataclass(frozen=True, kw_only=True)
class OuterConfig:
    """The sampling, optimization and loss settings of the outer autoencoder."""

    # Sampling. A window is four consecutive frames.
    batch_size: int = 8  # windows, in all processes together
    max_training_windows: int = 150_000
    max_validation_windows: int = 192
    max_test_windows: int = 768
    reference_frame_count: int = 512  # for the background, the variance and the importance
    lighting_gain_std: float = 0.02  # augmentation, so that no keypoint tracks the exposure
    lighting_offset_std: float = 2.0  # gray levels
    # Optimization. With higher encoder rates, heat maps saturate on the wrong parts.
    schedule: Schedule = Schedule(learning_rate=5e-3, max_steps=3000, plateau_check_count=8)
    encoder_learning_rate: float = 1e-3
    muon_learning_rate: float = 3e-2
    encoder_muon_learning_rate: float = 3e-3
    # The step budget is `budget_epochs`, between `min_budget_steps` and `schedule.max_steps`.
    budget_epochs: int = 6
    min_budget_steps: int = 1200
    budget_frame_size: int = 64  # pixels; smaller frames raise the minimum, by up to 2 times
    # Loss.
    prediction_weight: float = 0.3  # reconstruction has the remainder of 1
    max_error_ratio: float = 3.0  # to the batch median, at which a frame's error is clipped
    ramp_steps: int = 400  # penalties at full weight from the start can freeze the keypoints
    guidance_weight: float = 2.0  # decays to 0 at 2 * `ramp_steps`, the earliest stopping check
    acceleration_weight: float = 3.0  # keeps a keypoint from switching between parts
    separation_weight: float = 0.03  # keypoints clustered at a part's center hide its orientation
    separation_radius: float = 0.1  # the frame's longer side is 2
    coverage_weight: float = 1.0
    coverage_radius: float = 1.5  # cells
    coverage_error_ratio: float = 4.0  # to the frame's median, above which a cell needs a keypoint


@dataclass(frozen=True, kw_only=True)
class PoseDecoderConfig:
    """The optimization settings of the pose decoder."""

    schedule: Schedule = Schedule(learning_rate=2e-2, max_steps=1200)
    batch_size: int = 256
    max_error_ratio: float = 10.0  # to the batch median, at which a frame's error is clipped


@dataclass(frozen=True, kw_only=True)
class HamiltonianLossConfig:
    """Tuning values of the Hamiltonian loss of `hpi-vae`."""

    batch_size: int = 64  # windows
    max_scored_window_count: int = 2048
    max_half_window: int = 4  # frames; a longer lag is strided, since adjacent frames are redundant
    degree: int = 2  # of the potential in the linear coordinates
    single_coordinate_degree: int = 4  # the same, with exactly one linear coordinate
    definiteness_weight: float = 100.0
    # Not capturable in a CUDA graph: the mass matrix's eigenvalues synchronize with the host.
    initial_schedule: Schedule = Schedule(
        learning_rate=2e-2, max_steps=300, max_gradient_norm=0.5, is_capturable=False
    )
    joint_schedule: Schedule = Schedule(
        learning_rate=3e-3, max_steps=1500, max_gradient_norm=0.5, is_capturable=False
    )
    joint_coefficient_learning_rate: float = 1e-2


@dataclass(frozen=True, kw_only=True)
class InnerConfig:
    """Tuning values of `InnerTrainer`."""

    batch_size: int = 96  # windows of three frames
    continuity_count: int = 32  # of those, for the continuity penalty
    validation_window_count: int = 1024
    max_reference_frame_count: int = 8192
    schedule: Schedule = Schedule(learning_rate=5e-3, max_steps=700)
    initial_gain: float = 0.1  # of the linear positions' output weights
    initial_log_sigma: float = -0.5  # of the linear positions
    fine_tuning_beta: float = 100.0  # also the only beta of the non-variational variants
    # Clip per-frame errors at this multiple of the batch median, so no latent encodes occlusions.
    max_error_to_median_ratio: float = 15.0
    # After training, a frame is an outlier if its FVU is above both of these.
    min_outlier_fvu: float = 0.1
    outlier_fvu_ratio: float = 30.0  # to the median
    fine_tuning_schedule: Schedule = Schedule(learning_rate=3e-3, max_steps=400)
    fixed_size_schedule: Schedule = Schedule(learning_rate=5e-3, max_steps=1500)  # without KL
    hamiltonian: HamiltonianLossConfig = HamiltonianLossConfig()

    # Initialization from the topology
    max_angle_count: int = 4
    max_topology_frame_count: int = 30_000
    topology: TopologyConfig = TopologyConfig()
    initialization_batch_size: int = 192  # frames
    initialization_schedule: Schedule = Schedule(learning_rate=1e-2, max_steps=200)
    angle_deviation_weight: float = 1.0
    angle_radius_weight: float = 0.03
