#!/usr/bin/env bash
# From an activated environment on shared storage: sbatch deploy/sweep.sbatch spec.yaml results/
# If the time runs out, submit it again: the sweep resumes.
#SBATCH --job-name=segsweep
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --mem-per-cpu=1G
#SBATCH --time=08:00:00
set -euo pipefail
spec=${1:?name a spec} out=${2:?name a result folder}

# A token of this job's own, because other users share these nodes.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=
export RAY_TMPDIR=${RAY_TMPDIR:-/tmp/ray-$SLURM_JOB_ID}
# Without this file, Ray asks cloud metadata addresses where it runs.
[[ -e ~/ray_bootstrap_config.yaml ]] || echo '{}' >~/ray_bootstrap_config.yaml

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
address=${nodes[0]}:$port
on() { srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" ray start --block "${@:2}" & }
trap 'jobs -p | xargs -r kill' EXIT

# This script runs on the first node, and the controller takes one of its CPUs.
on "${nodes[0]}" --head --port="$port" --include-dashboard=false --num-cpus=$((SLURM_CPUS_PER_TASK - 1))
for _ in {1..60}; do if ray health-check --address="$address" 2>/dev/null; then break; fi; sleep 2; done
for node in "${nodes[@]:1}"; do on "$node" --address="$address" --num-cpus="$SLURM_CPUS_PER_TASK"; done

segsweep run "$spec" --out "$out" --address "$address"
