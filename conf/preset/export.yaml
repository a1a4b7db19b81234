# @package _global_
# Expert data as the benchmark makes it: the default camera, and a 3 m arrival radius for LandmarkSet.
defaults:
  - defaults@_here_
  - _self_

TASK:
  MEASUREMENTS: [SUCCESS]
