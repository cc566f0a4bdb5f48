description: Variant, stage, reduction ratio and K together, searched by Optuna.
axes:
  variant: [ca, ca_x, ca_y, fca, se, eca, cbam]
  stages: [[p2], [p3], [p4], [p5], [p3, p4, p5], [neck_p3, neck_p4, neck_p5]]
  reduction: [4, 8, 16, 32]
  k: [1, 4, 16]
search:
  method: optuna
  trials: 40
