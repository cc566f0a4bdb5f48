description: Where in the network does Coordinate Attention help?
axes:
  variant: [ca]
  stages: [[p2], [p3], [p4], [p5], [p3, p4, p5], [neck_p3, neck_p4, neck_p5]]
  reduction: [32]
