defaults:
  - _self_
  - preset: evaluation
  - shared/command

output_dir: outputs/generate/${oc.env:SATNAV_RUN_ID}
scene: null
features: null
episodes: 500
towns: null
families: null
seed: 0
altitude: 50
task_config: null

hydra:
  help:
    header: |
      Make a dataset, and a task.yaml that loads it. The expert has solved every episode written.

        satnav-gym generate scene=photo.tif episodes=500 output_dir=mine
        satnav-gym generate scene=photo.tif features=map.geojson output_dir=mine
        satnav-gym generate towns=5 episodes=2000 output_dir=towns

      scene=        any georeferenced raster; without one, `towns` new towns are drawn, 3 by default
      features=     roads, water and landmarks, as OpenStreetMap exports them in GeoJSON
      families=     a list of Road, Boundary, LandmarkSet, Approach or Directions; by default the first three
