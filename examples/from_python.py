"""Analyzes a video from Python, and uses the state variables, the Hamiltonian and a forecast.

python examples/from_python.py pendulum.mp4
"""

import sys

import numpy as np

import statevar

result = statevar.run(sys.argv[1])
print(f"{result.dimension} state variables ({result.verdict}), at {result.frequencies} Hz")

q = np.column_stack([result.variables[name] for name in result.coordinates])
dq = np.column_stack([result.variables[f"d{name}"] for name in result.coordinates])
hamiltonian = result.hamiltonian()
energy, potential = hamiltonian(q, dq=dq), hamiltonian(q)
rest_energy = hamiltonian(np.zeros(q.shape[1]))
fraction = np.nanmean(potential - rest_energy) / np.nanmean(energy - rest_energy)
print(f"On average, {fraction:.0%} of the energy is potential")

forecast = result.forecast(2.0)
time, q1 = forecast.time[-1], forecast.variables["q1"][-1]
print(f"At {time:.2f} s, q1 will be {q1:.3g} {result.units['q1']}s")
