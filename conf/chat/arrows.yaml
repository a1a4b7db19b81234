# Replies such as "↑↑←STOP".
defaults:
  - words
  - _self_

reply: arrows
