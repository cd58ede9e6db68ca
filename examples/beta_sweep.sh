#!/usr/bin/env bash
# Trains pi-vae at each beta, in a run directory with a trained outer autoencoder. The report then
# plots the state dimension against beta.
#   examples/beta_sweep.sh 7 17 30 50 80
# STATEVAR_DIR names the run directory. EPOCHS, if set, limits each training stage.
set -euo pipefail
: "${1:?Give the betas to try.}"

for beta in "$@"; do
    statevar train-inner --variant pi-vae --beta "$beta" --tag "$beta" ${EPOCHS:+--epochs "$EPOCHS"}
done
statevar report
