# @package _global_
rank: ${oc.env:SLURM_PROCID}
world_size: ${oc.env:SLURM_NTASKS}
