defaults:
  - _self_
  - preset: evaluation
  - shared/command

task_config: null
image_size: null
full_resolution: null
workers: null
dry_run: false

hydra:
  help:
    header: |
      Shrink a dataset's scenes once for your camera, so that envs and commands map them instead of reading them.
      Frames stay the same. Run it again after a kill, an upgrade or a change to a scene: it writes only what is missing.

        satnav-gym prepare DATASET.DATA_PATH=episodes DATASET.SCENES_DIR=scenes image_size=84
        satnav-gym prepare task_config=mine/task.yaml workers=8

      Every split is covered, unless the command line sets DATASET.SPLIT.
      image_size=               the frame's side, or [height,width]; null takes SIMULATOR.RGB_SENSOR
      full_resolution=          whether to prepare it, if the camera uses it; null means only for compressed scenes and mosaics
      workers=                  threads; null means one for each core, up to 8
      dry_run=true              only say what it would write
      SIMULATOR.PREPARED_DIR=   another folder than .prepared beside the scenes; give envs the same key
