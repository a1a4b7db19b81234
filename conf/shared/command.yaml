# @package _global_
# Hydra writes no folder or log of its own: they would hold local paths, and result folders get shared.
defaults:
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${oc.env:SATNAV_SWEEP_DIR,outputs/hydra}
  callbacks:
    sweep:
      _target_: satnav_gym.cli.launch.SweepCallback
  job:
    chdir: false
  help:
    template: |
      ${hydra.help.header}
      Keys, with their defaults:

      $CONFIG
      Add -m to sweep (KEY=a,b), and hydra/launcher=joblib to run a sweep's jobs in parallel.
