defaults:
  - _self_
  - shared/batch_job
  - ranks: given
  - preset: export
  - shared/command

output_dir: outputs/export/${oc.env:SATNAV_RUN_ID}

hydra:
  help:
    header: |
      Write the expert's frames and annotations. With no data given, it exports the bundled train split.

        satnav-gym export limit=10 output_dir=sample
        satnav-gym export DATASET.DATA_PATH=train/all.json DATASET.SCENES_DIR=scenes output_dir=data workers=8
        satnav-gym export task_config=my_task.yaml output_dir=data resume=true

      preset=       export, evaluation or small_rl; or task_config= for your own task YAML
      ranks=        torchrun, slurm or slurm_array, to take rank and world_size from their variables
      engine=       local, or ray (which joins RAY_ADDRESS, if set); either runs `workers` processes
