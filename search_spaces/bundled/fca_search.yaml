description: Can Optuna find better frequencies than the published ones?
axes:
  variant: [fca]
  stages: [[p2, p3]]  # the largest maps, which tell the most frequencies apart
  k: [1, 2, 4, 8, 16]
search:
  method: frequencies
  trials: 32
