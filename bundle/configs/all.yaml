# Training: the settings, and then the parts that they configure. Override either on the command line or in an overlay.

# The data
dataset_dir: images  # a folder, one image or a datalist
clicks_dir: null  # give this, masks_dir or both
masks_dir: null
output_dir: run
spacing: null  # millimetres a pixel, where files lack it
channels: []  # the ones to use, by name or by number from 1
mask_kind: null
holdout: auto
patient: null
rescale: true  # show objects to the networks at a standard size
export: []  # also write geojson, coco, imagej, dicom-seg, rtstruct, nnunet or ome-zarr

# The run
bundle_root: null
stages: [rough, refine, fine]
device: auto
seed: 0
quick: false  # a first model, in a fraction of the time
from_run: null  # a RUN or a bundle to go on from
steps: $boxnet.training.default_steps(@device, @quick, @earlier)
rough_steps: $boxnet.training.rough_steps(@steps, @study)
boundary_steps: $boxnet.training.boundary_steps(@steps)  # at most; 0 leaves the boundary network out
boundary_steps_for: $boxnet.training.steps_for_points
fine_steps: "@steps"

# The rough and the fine network
encoder: timm/convnext_atto.d2_in1k  # of a 2D network: a name on the Hugging Face hub, a file, or none
spatial_dims: $@config.spatial_dims()  # of the network: 2, 3, or null for 3 if slices are many and thin
from_rough: true  # the fine network starts from the rough network's weights
learning_rate: 0.001
patch: $@plan.patch
batch: $@plan.batch
distort: true  # rotate patches by any angle, stretch them, and change their colours
gamma: $@plan.gamma

imports: ["$import boxnet", "$import boxnet.networks", "$import boxnet.scripts", "$import boxnet.training"]
earlier: $boxnet.training.earlier_model(@from_run)
study:
  _target_: boxnet.datasets.study.Study
  images: "@dataset_dir"
  clicks: "@clicks_dir"
  masks: "@masks_dir"
  mask_kind: "@mask_kind"
  spacing: "@spacing"
  channels: "@channels"
  holdout: "@holdout"
  patient: "@patient"
  rescale: "@rescale"
  classes: $boxnet.training.earlier_classes(@output_dir)
  spatial_dims: "@spatial_dims"
  earlier: "@earlier"
plan: $@study.plan

# The model. These four parts are written into the trained bundle.
preprocessing:
  _target_: Compose
  transforms:
    - {_target_: boxnet.transforms.ReadPlaned, keys: image, plan: "@plan"}
    - {_target_: boxnet.transforms.ScaleLevelsd, keys: image}
network_def:
  _target_: boxnet.networks.default_network
  in_channels: $@plan.in_channels
  out_channels: $@plan.out_channels
  strides: $@plan.strides
  backbone: $boxnet.networks.backbone_of(@encoder, @earlier and @earlier.weights)
inferer:
  _target_: boxnet.networks.TiledInferer
  mirror: false
postprocessing:
  _target_: Compose
  transforms:
    - _target_: boxnet.transforms.SeparateInstancesd
      keys: pred
      min_area: $@plan.min_area
      min_volume: $@plan.min_volume
      fill_holes: $@plan.fill_holes
      layers: $@plan.layers
      peak_odds: $@plan.peak_odds

# Labels
rough_labels:
  _target_: boxnet.transforms.OutlineLabels
  classes: $@plan.labels
  typical: $@plan.typical
fine_labels:
  _target_: boxnet.transforms.FineLabels
  classes: $@plan.labels
  typical: $@plan.typical

# Training the rough and the fine network
network: $@network_def.to(boxnet.networks.pick_device(@device))
augmentation:  # further transforms of each patch's "image" and "targets"
  _target_: Compose
  transforms: []
loss:
  _target_: boxnet.networks.WeightedLoss
  dice: 0.5
optimizer:
  _target_: boxnet.networks.Muon
  network: "@network"
  lr: $float(@learning_rate)
schedule:
  _target_: boxnet.training.WarmupAndDecay
train:
  dataset:
    _target_: boxnet.datasets.samplers.Crops
    plan: "@plan"
    patch: "@patch"
    batch: "@batch"
    distort: "@distort"
    augmentation: "@augmentation"
    seed: "@seed"
  inferer:
    _target_: SimpleInferer
  trainer:
    _target_: boxnet.networks.Trainer
    device: "@device"
    max_epochs: null  # of 20 steps each; by default the stage's steps decide
    dataset: "@train#dataset"
    network: "@network"
    inferer: "@train#inferer"
    loss_function: {_target_: boxnet.networks.PerLayer, loss: "@loss", layers: $@plan.layers}
    optimizer: "@optimizer"
    schedule: "@schedule"
    augment:
      _target_: boxnet.networks.jitter
      _mode_: callable
      _disabled_: $not @distort
      colours: $@plan.colours
      gamma: "@gamma"
    seed: "@seed"

# The graph search, and its boundary network
cost:
  _target_: boxnet.graphsearch.LearnedCost
search:
  _target_: boxnet.graphsearch.GraphSearch
  cost: "@cost"
  tolerance: 1.0  # pixels by which a boundary may miss an extreme point or leave the box
boundary_network_def:
  _target_: boxnet.networks.BoundaryNet
  in_channels: $@plan.plane_channels
  layers: $len(@plan.layers)
boundary_trainer:
  _target_: boxnet.networks.Trainer
  device: "@device"
  dataset: {_target_: boxnet.datasets.strips.Strips, layers: $len(@plan.layers), seed: "@seed"}
  network: "@boundary_network_def"
  loss_function: {_target_: torch.nn.CrossEntropyLoss}
  optimizer:
    _target_: torch.optim.AdamW
    params: $@boundary_network_def.to(boxnet.networks.pick_device(@device)).parameters()
    lr: 0.004
    weight_decay: 0.05
    fused: true
  schedule: {_target_: boxnet.training.WarmupAndDecay}
  augment: {_target_: boxnet.networks.jitter, _mode_: callable, colours: $@plan.colours}
  seed: "@seed"

# The stages
config: $boxnet.scripts.check_settings('all')
folder:
  _target_: boxnet.training.RunFolder
  path: "@output_dir"
  study: "@study"
pixels:
  _target_: boxnet.training.Pixels
  folder: "@folder"
  preprocessing: "@preprocessing"
  settings: $@config.settings_of('pixels')
rough:
  _target_: boxnet.training.RoughStage
  folder: "@folder"
  pixels: "@pixels"
  labels: "@rough_labels"
  trainer: "@train#trainer"
  steps: "@rough_steps"
  encoder: "@encoder"
  parts: $@config.parts('network_def', 'inferer')
  settings: $@config.settings_of('rough')
refine:
  _target_: boxnet.training.RefineStage
  folder: "@folder"
  pixels: "@pixels"
  search: "@search"
  trainer: "@boundary_trainer"
  steps: "@boundary_steps"
  steps_for: "@boundary_steps_for"
  device: "@device"
  export: "@export"
  parts: $@config.parts('search')
  settings: $@config.settings_of('refine', 'inferer')
fine:
  _target_: boxnet.training.FineStage
  folder: "@folder"
  pixels: "@pixels"
  labels: "@fine_labels"
  trainer: "@train#trainer"
  steps: "@fine_steps"
  encoder: "@encoder"
  from_rough: "@from_rough"
  parts: $@config.parts('preprocessing', 'network_def', 'inferer', 'postprocessing')
  settings: $@config.settings_of('fine')

initialize: ["@config", "$torch.manual_seed(@seed)"]
run: ["$boxnet.scripts.run_stages([@rough, @refine, @fine], @stages)"]
