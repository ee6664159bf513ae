# Stage 3: train the fine network on the refined masks, and write the trained bundle.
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
encoder: timm/resnet18.a1_in1k  # a name on the Hugging Face hub, a file, or none
learning_rate: 0.001
schedule: "$lambda done: min(done / 0.05, 1, (1 - done) / 0.7)"
patch: $@study.plan.patch
batch: 8
distort: true  # turn crops by any angle, stretch them, and change their colours
gamma: $0 if @study.plan.window else 0.3  # CT values keep their meaning
fine_steps: "@steps"
from_rough: true  # start from the rough network's weights
fine_labels:
  _target_: boxnet.transforms.FineLabels
  classes: $@study.plan.labels
  typical: $@study.plan.typical

network_def:
  _target_: boxnet.networks.ResidualUNet
  in_channels: $@study.plan.in_channels
  out_channels: $@study.plan.out_channels
inferer:
  _target_: boxnet.networks.TiledInferer
  mirror: false
loss:
  _target_: boxnet.networks.WeightedLoss
  dice: 0.5
optimizer:
  _target_: torch.optim.AdamW
  params: $@network.parameters()
  lr: $float(@learning_rate)
  betas: [0.9, 0.98]
  fused: true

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
network: $@network_def.to(boxnet.networks.pick_device(@device))
train:
  dataset:
    _target_: boxnet.scripts.Crops
    patch: "@patch"
    batch: "@batch"
    zoom: $@study.plan.zoom
    distort: "@distort"
    seed: $2 * @seed + 1
  inferer:
    _target_: SimpleInferer
  trainer:
    _target_: boxnet.networks.Trainer
    device: "@device"
    max_epochs: "@fine_steps"
    dataset: "@train#dataset"
    network: "@network"
    inferer: "@train#inferer"
    loss_function: "@loss"
    optimizer: "@optimizer"
    schedule: "@schedule"
    augment: $functools.partial(boxnet.networks.jitter, colours=@study.plan.colours, gamma=@gamma) if @distort else None
    seed: "@seed"
stage:
  _target_: boxnet.scripts.FineStage
  study: "@study"
  labels: "@fine_labels"
  trainer: "@train#trainer"
  encoder: "@encoder"
  from_rough: "@from_rough"
initialize: ["$boxnet.scripts.check_settings('fine')"]
run: ["$@stage.run()"]
