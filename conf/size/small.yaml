# @package _global_
# Small enough to train from scratch on a CPU.
model:
  backbone: null
  image_size: 64
  max_tokens: 200
  word_width: 32
  text_width: 128
  image_width: 64
  state_width: 128

updates: 2000
batch_size: 16
learning_rate: 0.004
