# Overlay: the method of Yang et al. (2018) as published. docs/method.md says which values the paper does not give.
steps: 20000
rough_steps: "@steps"
encoder: none
from_rough: false
rescale: false
patch: 192
batch: 8
distort: false
learning_rate: 0.0005
schedule: {_target_: boxnet.training.StepDown, at: 0.5, factor: 0.1}
optimizer:
  _target_: torch.optim.Adam
  params: $@network.parameters()
  lr: $float(@learning_rate)
  betas: [0.9, 0.999]
  eps: 1.0e-10
loss:
  _target_: boxnet.networks.WeightedLoss
  dice: 0
network_def:
  _target_: boxnet.networks.PaperFCN
  in_channels: $@plan.in_channels
  out_channels: $@plan.out_channels
rough_labels:
  _target_: boxnet.transforms.BoxLabels
  classes: $@plan.labels
  centre: 0.4
fine_labels:
  _target_: boxnet.transforms.FineLabels
  classes: $@plan.labels
  weak: "@rough_labels"
  doubt: 0
  separate: false
boundary_steps: 0
cost:
  _target_: boxnet.graphsearch.GradientCost
search:
  _target_: boxnet.graphsearch.GraphSearch
  cost: "@cost"
  min_iou: 0.5
  refine_unmatched: false
  max_step: 2
  stiffness: 0
