# Replies such as "move forward 20 meters, turn left 15 degrees, stop".
defaults:
  - words
  - _self_

reply: sentence
