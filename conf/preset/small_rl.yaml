# @package _global_
# Reinforcement learning on small pictures, from varied starts, a few scenes at a time.
defaults:
  - defaults@_here_
  - _self_

ENVIRONMENT:
  MAX_EPISODE_STEPS: 200
  EPISODE_ORDER: scenes
  START:
    POSITION_JITTER: 5
    HEADING_JITTER: 15

SIMULATOR:
  RGB_SENSOR:
    WIDTH: 84
    HEIGHT: 84
