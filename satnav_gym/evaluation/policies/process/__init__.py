"""`policy=process`: a policy adapter that runs in another Python environment.

`policy.py` and `child.py` run in the evaluator. `main.py`, `server.py` and `stand_ins.py` run in the other environment,
and `channel.py` in both. Those four must work on Python 3.9 with only NumPy.
"""

from satnav_gym.evaluation.policies.process.policy import ProcessPolicy

__all__ = ["ProcessPolicy"]
