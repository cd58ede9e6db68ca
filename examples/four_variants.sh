#!/usr/bin/env bash
# Trains the paper's four models on one input, and compares them in one report.
# The arguments are those of `statevar prepare`:
#   examples/four_variants.sh --system double-pendulum
# STATEVAR_DIR names the run directory. EPOCHS, if set, limits each training stage.
set -euo pipefail

statevar prepare "$@"
statevar train-outer ${EPOCHS:+--epochs "$EPOCHS"}
statevar estimate-id
for variant in baseline pi-ae pi-vae hpi-vae; do
    statevar train-inner --variant "$variant" ${EPOCHS:+--epochs "$EPOCHS"}
done
statevar report
