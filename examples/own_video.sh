#!/usr/bin/env bash
# Runs the six stages on your own video. The arguments are those of `statevar prepare`:
#   examples/own_video.sh swing.mp4 --ignore 0,0,200,40
# STATEVAR_DIR names the run directory. EPOCHS, if set, limits each training stage.
set -euo pipefail

statevar prepare "$@"
statevar train-outer ${EPOCHS:+--epochs "$EPOCHS"}
statevar estimate-id
statevar train-inner ${EPOCHS:+--epochs "$EPOCHS"}
statevar inspect --csv "${STATEVAR_DIR:-statevar-run}/variables.csv"
statevar report
