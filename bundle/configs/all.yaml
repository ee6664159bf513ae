# All stages, one after the other. Any setting of rough.yaml, refine.yaml or fine.yaml may be given here too.
dataset_dir: images  # a folder, one image or a datalist
clicks_dir: null  # give this or masks_dir
masks_dir: null
output_dir: run
steps: $boxnet.scripts.default_steps(@device)  # of the fine network; the other networks take a share of it
seed: 0
device: auto
spacing: null  # millimetres a pixel, where files lack it
mask_kind: null
holdout: auto
patient: null
rescale: true  # show objects to the networks at a standard size
bundle_root: null  # where the configs of the stages are; by default, the installed bundle
stages: [rough, refine, fine]

imports: ["$import boxnet", "$import boxnet.scripts", "$import boxnet.networks", "$import functools"]
study:
  _target_: boxnet.scripts.Study
  images: "@dataset_dir"
  clicks: "@clicks_dir"
  masks: "@masks_dir"
  output_dir: "@output_dir"
  mask_kind: "@mask_kind"
  spacing: "@spacing"
  holdout: "@holdout"
  patient: "@patient"
  rescale: "@rescale"
initialize: ["$boxnet.scripts.check_settings('all')"]
run: ["$boxnet.scripts.run_stages(*@stages)"]
