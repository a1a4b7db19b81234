defaults:
  - _self_
  - model: cma
  - chat: null
  - preset: evaluation
  - shared/command

output_dir: outputs/train/${oc.env:SATNAV_RUN_ID}
task_config: null
export: null
minutes: null
seed: 0
device: null
resume: false

hydra:
  help:
    header: |
      Train a model to imitate the expert. With no data given, it learns from the bundled train split.

        satnav-gym train model=cma task_config=towns/task.yaml output_dir=run
        satnav-gym train model=seq2seq export=data minutes=20 output_dir=run resume=true
        satnav-gym train model=vlm model.name=HuggingFaceTB/SmolVLM-256M-Instruct chat=words output_dir=run
        torchrun --standalone --nproc-per-node 2 -m satnav_gym train size=full dagger.rounds=10 ...

      model=        cma, seq2seq, or vlm to fine-tune a vision-language model; `model=vlm --help` lists its keys
      chat=         for vlm: words, arrows, numbered or sentence
      size=         for cma and seq2seq: small, for a CPU, or full, with a pretrained ResNet-50
      export=       a folder from `satnav-gym export`; without one, frames are rendered during training
      dagger.exports=[a,b]   folders from `satnav-gym export from_run=`, to mix in; for vlm, dagger.runs=
      minutes=      train for this long, and not for a number of `updates`
