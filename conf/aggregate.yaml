defaults:
  - _self_
  - shared/command

output_dir: null
world_size: null

hydra:
  help:
    header: |
      Sum up a run's ranks into its summary.json or, given a folder of runs, compare them in one table.

        satnav-gym aggregate output_dir=run

      world_size=   how many ranks to expect in a folder that the original SatNav wrote
