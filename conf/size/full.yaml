# @package _global_
# The size of the published baselines, for a GPU. The ResNet is frozen.
model:
  backbone: microsoft/resnet-50
  image_size: 224
  max_tokens: 200
  word_width: 64
  text_width: 256
  image_width: 256
  state_width: 512

updates: 100000
batch_size: 5
learning_rate: 0.001
