defaults:
  - _self_
  - preset: evaluation
  - shared/command

task_config: null
output_dir: null
runs: []
host: 127.0.0.1
port: null

hydra:
  help:
    header: |
      Fly an episode, watch the expert or replay a run, in the browser. With no data given, it shows the bundled town.

        satnav-gym view
        satnav-gym view output_dir=run DATASET.DATA_PATH=release DATASET.SPLIT=val_unseen DATASET.SCENES_DIR=scenes
        satnav-gym view DATASET.SCENES_DIR=scenes

      output_dir=   a run, or a sweep, to replay
      runs=         more of them, as in runs=[old,new]
      port=         by default 8765 or, if that is busy, any free one
