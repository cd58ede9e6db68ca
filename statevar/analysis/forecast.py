"""Forecasts states by integrating the ODE model, and measures the horizon by backtesting."""

from dataclasses import dataclass

import numpy as np
import torch

from statevar.analysis.config import AnalysisConfig
from statevar.analysis.states import compute_model_lag
from statevar.identification.dynamics import Dynamics
from statevar.identification.segments import MIN_POINT_COUNT, Segments
from statevar.identification.shooting import MultipleShootingSolver, ParameterEstimate
from statevar.identification.trajectories import estimate_substep_count, integrate_trajectories
from statevar.identification.warp import WarpBasis
from statevar.numerics.circular import compute_coordinate_scales, wrap_angles
from statevar.numerics.sampling import subsample_evenly
from statevar.numerics.timeline import LAGS_PER_PERIOD, Split, Timeline

FORECAST_TOLERANCE = np.radians(10)  # defines the horizon; radians, or standard deviations


@dataclass(frozen=True, kw_only=True)
class ForecastHorizon:
    """The time for which the median backtest error stays within `FORECAST_TOLERANCE`."""

    duration: float  # in the timeline's unit of time
    is_lower_bound: bool  # whether the clips ended first


@dataclass(frozen=True, kw_only=True)
class Backtest:
    """Forecasts from test frames, compared with the measurements that follow them."""

    frames: np.ndarray  # (trials, steps)
    poses: np.ndarray  # (trials, steps, n) as forecast
    errors: np.ndarray  # (trials, steps) the largest among the coordinates
    horizon: ForecastHorizon


class Forecaster:
    """Forecasts by `dynamics` from the measured `states` (frames, 2 n), NaN where excluded."""

    def __init__(
        self,
        dynamics: Dynamics,
        states: np.ndarray,
        timeline: Timeline,
        config: AnalysisConfig = AnalysisConfig(),
    ) -> None:
        self.dynamics, self.config, self.coordinate_count = dynamics, config, len(dynamics.is_angle)
        self.states = torch.as_tensor(states[:, : dynamics.order * self.coordinate_count])
        self.q = self.states[:, : self.coordinate_count]
        self.timeline = timeline.exclude_frames(~np.isfinite(states).all(axis=1))
        lag = compute_model_lag(dynamics, timeline)
        self.period, self.stride = LAGS_PER_PERIOD * lag, config.solver.compute_stride(lag)
        self.min_history_length = max(MIN_POINT_COUNT, config.min_history_lags * lag)
        self.max_backtest_length = config.max_backtest_periods * self.period
        clip, frames = self.timeline.clip, np.arange(len(states))
        # The number of frames before and after each frame, within its clip
        self.history_lengths = frames - np.searchsorted(clip, clip)
        self.future_lengths = np.searchsorted(clip, clip, side="right") - 1 - frames

    def find_valid_starts(self) -> np.ndarray:
        """Return the mask (frames,) of those whose clips are long enough to estimate a state."""
        return self.history_lengths + self.future_lengths >= self.min_history_length

    def get_fitting_window(self, frame: int) -> np.ndarray:
        """Return the frames from which the state at `frame` is estimated.

        They cover up to one period of history, and later frames only if the history is too short.
        """
        history_length = self.history_lengths[frame]
        earlier = np.arange(frame, frame - 1 - min(history_length, self.period), -self.stride)
        later = frame + 1 + np.arange(self.min_history_length - history_length)
        return np.concatenate([earlier[::-1], later[self.stride - 1 :: self.stride]])

    def select_backtest_starts(self) -> np.ndarray:
        """Return test frames that have enough history, and the longest futures available."""
        has_history = self.history_lengths >= self.min_history_length
        if not len(frames := np.flatnonzero((self.timeline.split == Split.TEST) & has_history)):
            return frames
        lengths = self.future_lengths[frames].clip(max=self.max_backtest_length)
        min_length = np.quantile(lengths, self.config.backtest_length_quantile)
        return subsample_evenly(frames[lengths >= min_length], self.config.max_backtest_count)

    def _estimate_initial_states(self, frames: np.ndarray) -> torch.Tensor:
        """Return the states (frames, d) on the trajectories that best fit the windows of `frames`.

        The backtest windows are fitted jointly with them, since a single window does not determine
        the noise of each coordinate.
        """
        starts, config = np.union1d(frames, self.select_backtest_starts()), self.config.solver
        windows = [self.get_fitting_window(start) for start in starts]
        segments = Segments.from_frames(self.timeline, windows, is_trainable=False)
        model, coefficients = self.dynamics.build_effective_model()
        warp = WarpBasis(self.q, self.dynamics.is_angle, config, is_empty=True)
        weights = warp.create_zero_weights()
        estimate = ParameterEstimate(model, coefficients, warp, weights, self.states)
        solver = MultipleShootingSolver(self.q, segments, estimate, config)
        states = solver.optimize_initial_states().trajectories
        indices = (segments.frames == torch.as_tensor(starts)[:, None]).int().argmax(dim=1)
        return states[torch.arange(len(starts)), indices][np.searchsorted(starts, frames)]

    @torch.inference_mode()
    def predict_states(
        self, frames: np.ndarray, times: np.ndarray, step_factor: int = 1
    ) -> np.ndarray:
        """Return poses and velocities (starts, steps, 2 n) at `times` after each of `frames`.

        `times` (starts or 1, steps) begin at 0. `step_factor` lengthens the integration steps.
        """
        vector_field, n = self.dynamics.build_vector_field(), self.coordinate_count
        measured = self.states[self.states.isfinite().all(dim=1)]
        limits = step_factor * self.config.forecast_step_phase, self.config.max_substep_count
        interval = self.timeline.compute_interval()
        substep_count = estimate_substep_count(vector_field, measured, interval, *limits)
        initial_states = self._estimate_initial_states(frames)
        intervals = torch.as_tensor(np.diff(times))[..., None]
        states = integrate_trajectories(vector_field, initial_states, intervals, substep_count)
        return torch.cat([states[..., :n], vector_field(states)[..., :n]], dim=-1).numpy()

    def run_backtest(self) -> Backtest | None:
        """Forecast from test frames, or return None if too few of them have enough history."""
        if len(starts := self.select_backtest_starts()) < self.config.min_backtest_count:
            return None
        step_count = int(min(self.future_lengths[starts].min(), self.max_backtest_length))
        frames, is_angle = starts[:, None] + np.arange(step_count + 1), self.dynamics.is_angle
        times = self.timeline.time[frames] - self.timeline.time[starts, None]
        states = self.predict_states(starts, times, self.config.backtest_step_factor)
        poses = states[..., : self.coordinate_count]
        residuals = wrap_angles(torch.as_tensor(poses) - self.q[frames], torch.as_tensor(is_angle))
        scales = compute_coordinate_scales(self.dynamics.poses, is_angle)
        errors = np.nan_to_num(np.abs(residuals.numpy()) / scales, nan=np.inf).max(axis=-1)
        failures = np.flatnonzero(np.median(errors, axis=0) > FORECAST_TOLERANCE)
        duration = np.median(times[:, max(0, failures[0] - 1) if len(failures) else step_count])
        horizon = ForecastHorizon(duration=float(duration), is_lower_bound=not len(failures))
        return Backtest(frames=frames, poses=poses, errors=errors, horizon=horizon)

    def forecast_from(self, frame: int, times: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Return the states (steps, 2 n) at `times` after `frame`, and notes on their limits.

        The states are NaN from the first step that is far outside the measured poses.
        """
        states, notes = self.predict_states(np.array([frame]), times[None])[0], []
        if (future_count := self.get_fitting_window(frame)[-1] - frame) > 0:
            notes.append(
                f"Too little comes before the start, so the {future_count} frames after it set its "
                "speed."
            )
        poses = states[:, : self.coordinate_count]
        limits = self.config.max_excursion_ratio * np.nanmax(np.abs(self.dynamics.poses), axis=0)
        is_bounded = (np.abs(poses) < limits) | self.dynamics.is_angle & np.isfinite(poses)
        if len(diverged := np.flatnonzero(~is_bounded.all(axis=1))):
            states[diverged[0] :] = np.nan
            notes.append(
                f"The forecast leaves the poses that were seen, and stops, at step {diverged[0]}."
            )
        return states, notes
