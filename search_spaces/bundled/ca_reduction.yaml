description: Does the reduction ratio matter for Coordinate Attention?
axes:
  variant: [ca]
  stages: [[p3, p4, p5]]
  reduction: [4, 8, 16, 32, 64]
