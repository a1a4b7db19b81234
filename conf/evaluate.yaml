defaults:
  - _self_
  - policy: random
  - chat: null
  - shared/batch_job
  - ranks: given
  - preset: evaluation
  - shared/command

output_dir: outputs/evaluate/${oc.env:SATNAV_RUN_ID}
chat: null
policy_id: null
batch_size: 1
base_seed: 0
max_steps: null
fail_fast: false
fail_on_episode_error: true
max_errors_in_a_row: 10
accept_changed_policy: false
capture_action_trace: true
episode_order: disk
objective: success

hydra:
  help:
    header: |
      Score a policy. With no data given, it runs the bundled val_seen split.

        satnav-gym evaluate policy=expert
        satnav-gym evaluate policy=openai policy.base_url=http://localhost:8000/v1 policy.model=NAME chat=words
        satnav-gym evaluate policy=checkpoint policy.path=run/checkpoint.safetensors
        satnav-gym evaluate policy._target_=my_policy.MyPolicy +policy.checkpoint=best.pt batch_size=16
        satnav-gym evaluate DATASET.DATA_PATH=release DATASET.SPLIT=val_unseen DATASET.SCENES_DIR=scenes workers=4
        satnav-gym evaluate task_config=my_task.yaml output_dir=run resume=true
        satnav-gym evaluate -m policy=random,expert SIMULATOR.TURN_ANGLE=15,30

      policy=       random, expert, openai, transformers, process or checkpoint; or policy._target_= for your own class
      chat=         words, arrows, numbered or sentence: how a vision-language model is asked, and answers
      preset=       evaluation, export, small_rl or approach; or task_config= for your own task YAML
      ranks=        torchrun, slurm or slurm_array, to take rank and world_size from their variables
      engine=       local, or ray (which joins RAY_ADDRESS, if set); either runs `workers` processes
      objective=    the measure that a job returns to a sweeper such as Optuna
