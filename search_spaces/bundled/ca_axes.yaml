description: Which of Coordinate Attention's two axes does the work?
axes:
  variant: [ca, ca_x, ca_y]  # ca_x averages the width away, so it tells rows apart
  stages: [[p3, p4, p5]]
  reduction: [32]
