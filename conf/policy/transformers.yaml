# @package _global_
# An image-text-to-text model of the transformers library, by its name on the Hub or its folder.
policy:
  _target_: satnav_gym.baselines.vlm.TransformersPolicy
  path: ???
  device: null
  dtype: null
  processor: {}
  temperature: 0.0
  max_tokens: 256
  trust_remote_code: false
  concurrency: ${batch_size}

batch_size: 8
