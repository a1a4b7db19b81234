# @package _global_
policy:
  _target_: satnav_gym.baselines.CheckpointPolicy
  path: ???
  device: null

batch_size: 32
