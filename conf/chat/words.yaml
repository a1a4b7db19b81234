# Replies such as "forward forward left stop".
reply: words
max_actions: 4
# current, last, spaced or conversation
history: spaced
frames: 8
window: 8
past_actions: 16
retries: 2
# Each is a Jinja template or the path of one. null is the built-in one.
template: null
system: null
followup: null
reminder: null
