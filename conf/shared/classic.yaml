# @package _global_
# The keys of `satnav-gym train` that Seq2Seq and CMA share.
batches_per_draw: 8
inflection_weight: 2.0
nearness_weight: 0.5
dagger:
  rounds: 0
  start: 0.4
  episodes: 1000
  expert_decay: 0.5
  share: 0.5
  exports: []
validation_split: auto
validation_episodes: 200
validations: 10
save_every_s: 60
