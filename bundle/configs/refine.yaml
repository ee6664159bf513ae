# Stage 2: learn what a boundary looks like from the extreme points, search for each object's, and write the masks.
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
bundle_root: null
export: []  # also write geojson, coco or imagej
boundary_steps: $max(@steps * 5 // 12, 1)  # at most; 0 leaves the boundary network out
boundary_steps_for: "$lambda points: 200 + points"  # more would learn them by heart

cost:
  _target_: boxnet.graphsearch.LearnedCost
search:
  _target_: boxnet.graphsearch.GraphSearch
  cost: "@cost"
  tolerance: 1.0  # pixels by which a boundary may miss an extreme point or leave the box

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
boundary_network_def:
  _target_: boxnet.networks.BoundaryNet
  in_channels: $@study.plan.in_channels
boundary_trainer:
  _target_: boxnet.networks.Trainer
  device: "@device"
  max_epochs: $max(@boundary_steps, 1)
  dataset:
    _target_: boxnet.scripts.Strips
    seed: "@seed"
  network: "@boundary_network_def"
  loss_function:
    _target_: torch.nn.CrossEntropyLoss
  optimizer:
    _target_: torch.optim.AdamW
    params: $@boundary_network_def.to(boxnet.networks.pick_device(@device)).parameters()
    lr: 0.004
    weight_decay: 0.05
    fused: true
  schedule: "$lambda done: min(done / 0.05, 1, (1 - done) / 0.7)"
  augment: $functools.partial(boxnet.networks.jitter, colours=@study.plan.colours)
  seed: "@seed"
stage:
  _target_: boxnet.scripts.RefineStage
  study: "@study"
  search: "@search"
  trainer: $@boundary_trainer if @boundary_steps else None
  steps_for: "@boundary_steps_for"
  device: "@device"
  export: "@export"
initialize: ["$boxnet.scripts.check_settings('refine')"]
run: ["$@stage.run()"]
