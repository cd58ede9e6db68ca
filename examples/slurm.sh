#!/usr/bin/env bash
# Trains the outer autoencoder on two nodes with two GPUs each, and runs the other stages on one.
#   sbatch examples/slurm.sh INPUT... [FLAGS OF prepare]
# Submit it from a directory that all nodes share, with statevar on the PATH.
#SBATCH --job-name=statevar
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --time=00:30:00
set -euo pipefail

statevar prepare "$@"

# Of prepare's flags, train-outer takes these three.
common_flags=()
previous=
for argument in "$@"; do
    case $previous in --dir | --seed | --device) common_flags+=("$previous" "$argument") ;; esac
    case $argument in --dir=* | --seed=* | --device=*) common_flags+=("$argument") ;; esac
    previous=$argument
done

# Some versions of srun do not inherit --cpus-per-task from the job.
head_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" torchrun \
    --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="${PROCESSES:-gpu}" \
    --rdzv-backend=c10d --rdzv-endpoint="$head_node:${PORT:-29400}" --rdzv-id="$SLURM_JOB_ID" \
    -m statevar train-outer ${common_flags[@]+"${common_flags[@]}"}

statevar run "$@" # reuses the first two stages, and runs the other four
