# @package _global_
# Fine-tune an image-text-to-text model of the transformers library on the expert's replies.
model:
  architecture: vlm
  name: ???
  lora_rank: 16
  dtype: null
  processor: {}
  trust_remote_code: false

chat: null
passes: 1
stop_weight: 1.0
turn_weight: 1.0
dagger:
  runs: []
  share: 0.5
updates: null
batch_size: 8
learning_rate: 0.0005
connector_learning_rate: 0.0001
trainer: {}
save_every_s: 300
