# @package _global_
# A short task for reinforcement learning: fly to the named one of the landmarks in view, and stop within 10 m.
defaults:
  - defaults@_here_
  - _self_

DATASET:
  SPLIT: approach

ENVIRONMENT:
  MAX_EPISODE_STEPS: 40

SIMULATOR:
  RGB_SENSOR:
    WIDTH: 48
    HEIGHT: 48
