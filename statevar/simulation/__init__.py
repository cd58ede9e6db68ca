"""Simulated systems and their renderer: the only code that knows a system's name."""

import numpy as np

from statevar.inputs.frames import FrameStore, store_in_memory
from statevar.simulation import flows, oscillators, pendulums
from statevar.simulation.base import OdeSystem, Simulation
from statevar.simulation.reaction_diffusion import ReactionDiffusion

SYSTEMS: dict[str, OdeSystem | ReactionDiffusion] = {
    "reaction-diffusion": ReactionDiffusion(),
    "single-pendulum": pendulums.SinglePendulum(),
    "double-pendulum": pendulums.DOUBLE_PENDULUM,
    "swing-stick": pendulums.SWING_STICK,
    "elastic-pendulum": pendulums.ElasticPendulum(),
    **{f"oscillators-{n}": oscillators.Chain(n) for n in range(1, 7)},
    "cart-pendulum": oscillators.CartPendulum(),
    "hidden-mass": oscillators.VerticalChain(2, visible_count=1),
    "driven-pendulum": flows.DrivenPendulum(),
    "lorenz": flows.Lorenz(),
    "rossler": flows.Rossler(),
    "van-der-pol": flows.VanDerPol(),
}

# Table 3 of Chavelli et al.: the true dimension and their intrinsic-dimension estimate.
# Their PI-VAE and HPI-VAE found the true dimension on all five systems.
PAPER_TABLE_3 = {
    "reaction-diffusion": (2, 2.16),
    "single-pendulum": (2, 2.05),
    "double-pendulum": (4, 4.71),
    "swing-stick": (4, 4.89),
    "elastic-pendulum": (6, 5.34),
}


def simulate_system(
    name: str, store: FrameStore = store_in_memory, *, clips: int, frames: int, size: int, seed: int
) -> Simulation:
    """Simulate `clips` clips of `frames` frames of the system `name`, a key of `SYSTEMS`.

    Frames are `size` pixels square, and are passed to `store` in batches. `seed` determines the
    initial conditions.
    """
    return SYSTEMS[name].simulate_clips(clips, frames, size, np.random.default_rng(seed), store)
