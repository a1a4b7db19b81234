# An adapter in another Python environment. Add its own arguments as +policy.NAME=VALUE.
_target_: satnav_gym.evaluation.ProcessPolicy
_recursive_: false  # a `_target_` among the arguments is the adapter's business
python: ???
target: ???
timeout_s: 600
start_timeout_s: 3600
