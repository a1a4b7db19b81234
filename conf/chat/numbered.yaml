# Replies such as "1. forward 2. forward 3. left 4. stop".
defaults:
  - words
  - _self_

reply: numbered
