description: Do Coordinate Attention and FcaNet beat SE, ECA and CBAM?
axes:
  variant: [ca, fca, se, eca, cbam]
  stages: [[p3, p4, p5]]
