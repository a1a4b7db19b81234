# @package _global_
# For sbatch --array=0-N or 1-N. The first task's number is taken off the rank.
rank: ${oc.env:SLURM_ARRAY_TASK_ID}
world_size: ${oc.env:SLURM_ARRAY_TASK_COUNT}
