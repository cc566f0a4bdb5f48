description: Do several frequencies beat one, for the lowest (LF) and the published best (TS)?
axes:
  variant: [fca]
  stages: [[p3, p4, p5]]
  k: [1, 2, 4, 8, 16, 32]
  frequencies: [low, top]
