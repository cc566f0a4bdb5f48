description: Rank the 49 single frequencies on this data, then try the best K.
axes:
  variant: [fca]
  stages: [[p2, p3]]  # the largest maps, which tell the most frequencies apart
  k: [1, 2, 4, 8, 16, 32]
search: two_step
