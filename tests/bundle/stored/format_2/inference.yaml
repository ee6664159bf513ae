bundle_root: .
dataset_dir: images
output_dir: predicted
device: auto
spacing: null
training_spacing: null
channels: []
export: []
imports:
- $import boxnet
- $import boxnet.networks
- $import boxnet.scripts
- $import boxnet.training
plan: $boxnet.scripts.Plan.load(str(@bundle_root) + '/configs/plan.json')
preprocessing:
  _target_: Compose
  transforms:
  - _target_: boxnet.transforms.ReadPlaned
    keys: image
    plan: '@plan'
  - _target_: boxnet.transforms.ScaleLevelsd
    keys: image
network_def:
  _target_: boxnet.networks.ResidualUNet
  in_channels: 3
  out_channels: 4
inferer:
  _target_: boxnet.networks.TiledInferer
  mirror: false
postprocessing:
  _target_: Compose
  transforms:
  - _target_: boxnet.transforms.SeparateInstancesd
    keys: pred
    min_area: $@plan.min_area
    fill_holes: $@plan.fill_holes
    layers: $@plan.layers
    peak_odds: $@plan.peak_odds
model:
  _target_: boxnet.scripts.Model
  plan: '@plan'
  preprocessing: '@preprocessing'
  network: '@network_def'
  weights: $str(@bundle_root) + '/models/model.pt'
  inferer: '@inferer'
  postprocessing: '@postprocessing'
  device: '@device'
  training_spacing: '@training_spacing'
dataset:
  _target_: boxnet.scripts.ImageFiles
  source: '@dataset_dir'
evaluator:
  _target_: boxnet.scripts.Predictor
  model: '@model'
  dataset: '@dataset'
  output_dir: '@output_dir'
  spacing: '@spacing'
  channels: '@channels'
  export: '@export'
initialize:
- $boxnet.scripts.check_settings('inference')
run:
- $@evaluator.run()
