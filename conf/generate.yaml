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
held_out: auto
names: false
seed: 0
altitude: 50
task_config: null

hydra:
  help:
    header: |
      Make a dataset, and a task.yaml that loads it. The expert has solved every episode written.

        satnav-gym generate scene=photo.tif episodes=500 output_dir=mine
        satnav-gym generate scene=tiles/ 'features=[roads.gpkg,city.osm.pbf]' output_dir=mine
        satnav-gym generate towns=5 episodes=2000 output_dir=towns

      scene=        a georeferenced raster, a folder of adjoining tiles, or a list of scenes; without one,
                    `towns` new towns are drawn, 3 by default
      features=     .osm.pbf, .osm, GeoPackage, Shapefile or GeoJSON files, or a folder of them (the maps extra)
      held_out=     the ground of val_unseen: auto, none, west, east, south, north or [west,south,east,north]
      names=        true adds the map's proper names to what the instructions describe
      families=     a list of Road, Boundary, LandmarkSet, Approach or Directions; by default the first three
