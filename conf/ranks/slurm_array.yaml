# @package _global_
# For sbatch --array=0-N.
rank: ${oc.env:SLURM_ARRAY_TASK_ID}
world_size: ${oc.env:SLURM_ARRAY_TASK_COUNT}
