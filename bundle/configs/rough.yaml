# Stage 1: train the rough network on the labels that the clicks alone give.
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
rough_steps: $max(@steps // 3, 1)
rough_labels:
  _target_: boxnet.transforms.OutlineLabels
  classes: $@study.plan.labels
  typical: $@study.plan.typical

network_def:
  _target_: boxnet.networks.ResidualUNet
  in_channels: $@study.plan.in_channels
  out_channels: $@study.plan.out_channels
inferer:
  _target_: boxnet.networks.TiledInferer
  mirror: true
loss:
  _target_: boxnet.networks.WeightedLoss
  dice: 0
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
    seed: $2 * @seed
  inferer:
    _target_: SimpleInferer
  trainer:
    _target_: boxnet.networks.Trainer
    device: "@device"
    max_epochs: "@rough_steps"
    dataset: "@train#dataset"
    network: "@network"
    inferer: "@train#inferer"
    loss_function: "@loss"
    optimizer: "@optimizer"
    schedule: "@schedule"
    augment: $functools.partial(boxnet.networks.jitter, colours=@study.plan.colours, gamma=@gamma) if @distort else None
    seed: "@seed"
stage:
  _target_: boxnet.scripts.RoughStage
  study: "@study"
  labels: "@rough_labels"
  trainer: "@train#trainer"
  encoder: "@encoder"
initialize: ["$boxnet.scripts.check_settings('rough')"]
run: ["$@stage.run()"]
