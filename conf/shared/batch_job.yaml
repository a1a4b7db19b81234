# @package _global_
task_config: null
offset: 0
limit: null
resume: false
workers: 1
engine: local
gpus_per_worker: null
