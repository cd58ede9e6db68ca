"""The lambda-omega reaction-diffusion system."""

from collections.abc import Iterator

import numpy as np
from numpy import fft

from statevar.inputs.frames import FrameStore
from statevar.progress import track_items
from statevar.simulation.base import Simulation

_BATCH_SIZE = 16  # frames


def _step_reaction(field: np.ndarray, duration: float) -> np.ndarray:
    """Advance `field` by the exact solution of the reaction terms alone."""
    log_growth = np.log1p(np.abs(field) ** 2 * np.expm1(2 * duration)) / 2
    return field * np.exp(duration - (1 + 1j) * log_growth)


class ReactionDiffusion:
    """A spiral wave on a periodic square domain.

    With A = u + iv, the equation is dA/dt = (1 - |A|^2) A - i |A|^2 A + D laplacian(A).
    """

    domain_size = 20.0
    diffusivity = 0.1  # D
    interval = 0.2  # between frames
    substep_count = 2
    min_grid_size = 64
    transient_frame_count = 250  # discarded, because the initial spiral is not a solution

    def step_field(self, field: np.ndarray) -> np.ndarray:
        """Advance the complex `field` (grid_size, grid_size) by one frame.

        Uses Strang splitting, because reaction and diffusion each have an exact solution.
        """
        h = self.interval / self.substep_count
        k = 2 * np.pi * fft.fftfreq(len(field), self.domain_size / len(field))
        decay = np.exp(-self.diffusivity * h * k**2)
        kernel = decay[:, None] * decay
        field = _step_reaction(field, h / 2)
        for remaining in reversed(range(self.substep_count)):
            field = _step_reaction(fft.ifft2(kernel * fft.fft2(field)), h if remaining else h / 2)
        return field

    def simulate_clips(
        self, clips: int, frames: int, size: int, rng: np.random.Generator, store: FrameStore
    ) -> Simulation:
        """Render u along one long trajectory, split into clips. See `simulate_system`."""
        from matplotlib import colormaps

        stride = -(-self.min_grid_size // size)  # grid cells per pixel
        axis = ((np.arange(size * stride) + 0.5) / (size * stride) - 0.5) * self.domain_size
        grid = axis + 1j * axis[:, None]
        radius = np.abs(grid)
        field = np.tanh(radius) * np.exp(1j * (np.angle(grid) - radius + rng.uniform(0, 2 * np.pi)))
        for _ in range(self.transient_frame_count):
            field = self.step_field(field)
        vignette = np.exp(-0.01 * radius**2)
        reference = (vignette * field).conj()
        phases = np.empty((clips, frames))  # filled as the frames are rendered

        def render_batches(field: np.ndarray) -> Iterator[np.ndarray]:
            colormap = colormaps["viridis"]
            for start in track_items(range(0, phases.size, _BATCH_SIZE), "Simulating"):
                images = []
                for index in range(start, min(start + _BATCH_SIZE, phases.size)):
                    images.append(vignette * field.real)
                    phases.flat[index] = np.angle((reference * field).sum())
                    field = self.step_field(field)
                levels = np.reshape(images, (-1, size, stride, size, stride)).mean(axis=(2, 4))
                yield colormap((levels + 1) / 2, bytes=True)[..., :3]

        stored_frames = store(render_batches(field))
        return Simulation(
            frames=stored_frames,
            interval=self.interval,
            truth={"phase": phases},
            angles=["phase"],
            overlays={"cos phase": np.cos(phases)},
        )
