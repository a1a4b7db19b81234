# @package _global_
defaults:
  - /shared/classic
  - /size: small
  - _self_

model:
  architecture: cma
