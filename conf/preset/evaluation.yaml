# @package _global_
# The official evaluation. Its camera, moves and success radii are the defaults; this adds nDTW and SDTW.
defaults:
  - defaults@_here_
  - _self_

TASK:
  MEASUREMENTS: [DISTANCE_TO_GOAL, SUCCESS, ORACLE_SUCCESS, SPL, PATH_LENGTH, NDTW, SDTW]
