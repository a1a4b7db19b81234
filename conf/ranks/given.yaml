# @package _global_
rank: 0
world_size: 1
