defaults:
  - _self_
  - shared/batch_job
  - ranks: given
  - preset: export
  - chat: words
  - shared/command

output_dir: outputs/export/${oc.env:SATNAV_RUN_ID}
format: frames
from_run: null
base_seed: 0

hydra:
  help:
    header: |
      Write frames with the expert's actions. With no data given, it exports the bundled train split.

        satnav-gym export limit=10 output_dir=sample
        satnav-gym export DATASET.DATA_PATH=release DATASET.SPLIT=train DATASET.SCENES_DIR=scenes output_dir=data workers=8
        satnav-gym export task_config=my_task.yaml output_dir=data resume=true
        satnav-gym export format=sharegpt chat=words output_dir=data
        satnav-gym export from_run=outputs/my_run task_config=my_task.yaml output_dir=dagger

      format=       frames; or trl or sharegpt, to write conversations.jsonl too, also for an existing export
      chat=         words, arrows, numbered or sentence: the chat format of those conversations
      from_run=     an evaluated run to replay; the expert labels the states that its policy reached (DAgger)
      base_seed=    seeds the starts, if ENVIRONMENT.START varies them
      preset=       export, evaluation or small_rl; or task_config= for your own task YAML
      ranks=        torchrun, slurm or slurm_array, to take rank and world_size from their variables
      engine=       local, or ray (which joins RAY_ADDRESS, if set); either runs `workers` processes
