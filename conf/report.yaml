defaults:
  - _self_
  - preset: evaluation
  - shared/command

task_config: null
output_dir: null
runs: []
flights: null
geojson: null

hydra:
  help:
    header: |
      Write report.html, one self-contained page about a run or a sweep. Give the dataset as you did to evaluate.

        satnav-gym report output_dir=run
        satnav-gym report output_dir=run DATASET.DATA_PATH=release DATASET.SPLIT=val_unseen DATASET.SCENES_DIR=scenes
        satnav-gym report runs=[old,new] output_dir=compared

      output_dir=   where the report goes; any run or sweep in it is reported on
      runs=         more runs or sweeps to compare; the first is the baseline
      flights=      how many best and how many worst flights to draw for each run; by default up to 6
      geojson=      also write every flight to this .geojson file, for QGIS
