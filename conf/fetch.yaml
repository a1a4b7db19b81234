defaults:
  - _self_
  - shared/command

source: ${oc.env:SATNAV_SOURCE,null}
output_dir: scenes
bounds: null
name: null
scenes_list: null
scenes: null
zoom: null
bands: null
concurrency: 8
retries: 5
timeout_s: 30
missing_statuses: [204, 404, 410]
max_gb: 100
dry_run: false

hydra:
  help:
    header: |
      Download scenes from a tile server, or from a remote raster. First check that the provider's terms allow it.

        satnav-gym fetch source='https://HOST/{z}/{x}/{y}.jpg' bounds=[4.87,52.36,4.88,52.37] name=Home
        satnav-gym fetch source='https://HOST/{z}/{x}/{y}.jpg' scenes_list=scenes_list.yaml
        satnav-gym fetch source=https://HOST/ortho.tif bounds=[4.87,52.36,4.88,52.37] name=Home

      The same command continues an interrupted download. A key in the URL is never stored or printed.
      bounds=       [west,south,east,north], in degrees
      scenes=       only these scenes of scenes_list
      zoom=         by default that of scenes_list; without one, 19 for tiles and full resolution for a raster
      dry_run=true  only print the size
