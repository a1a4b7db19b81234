defaults:
  - _self_
  - preset: evaluation
  - shared/command

task_config: null
max_listed: 20

hydra:
  help:
    header: |
      Report every problem in a dataset, without rendering. Exits with 1 if there is any.

        satnav-gym validate task_config=mine/task.yaml
        satnav-gym validate DATASET.DATA_PATH=release DATASET.SCENES_DIR=scenes

      If the path is a folder or holds {split}, every split is checked, unless the command line sets DATASET.SPLIT.
      max_listed=   how many problems of each kind to print; null prints all
