# @package _global_
rank: ${oc.env:RANK}
world_size: ${oc.env:WORLD_SIZE}
