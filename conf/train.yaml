defaults:
  - _self_
  - model: cma
  - size: small
  - preset: evaluation
  - shared/command

output_dir: outputs/train/${oc.env:SATNAV_RUN_ID}
task_config: null
export: null
minutes: null
batches_per_draw: 8
inflection_weight: 2.0
nearness_weight: 0.5
dagger:
  rounds: 0
  start: 0.4
  episodes: 1000
  expert_decay: 0.5
  share: 0.5
  exports: []
validation_split: auto
validation_episodes: 200
validations: 10
save_every_s: 60
seed: 0
device: null
resume: false

hydra:
  help:
    header: |
      Train a baseline to imitate the expert. With no data given, it learns from the bundled train split.

        satnav-gym train model=cma task_config=towns/task.yaml output_dir=run
        satnav-gym train model=seq2seq export=data minutes=20 output_dir=run resume=true
        torchrun --standalone --nproc-per-node 2 -m satnav_gym train size=full dagger.rounds=10 ...

      model=        cma or seq2seq
      size=         small, for a CPU, or full, with a pretrained ResNet-50
      export=       a folder from `satnav-gym export`; without one, frames are rendered during training
      dagger.exports=[a,b]   folders from `satnav-gym export from_run=`, to mix in
      minutes=      train for this long, and not for a number of `updates`
