description: The two axes as first reported, with ReLU, the published start and a tenth of the data (meant for COCO).
axes:
  variant: [ca, ca_x, ca_y]
  stages: [[p2, p3, p4, p5]]
  reduction: [32]
  activation: [relu]
  init: [paper]
recipe:
  fraction: 0.1
  epochs: 50
  batch: 16
  optimizer: SGD
  lr0: 0.01
  weight_decay: 0.0005
