description: Does FcaNet's fixed DCT beat learned and random bases?
axes:
  variant: [fca]
  stages: [[p3, p4, p5]]
  k: [16]
  basis: [fd, ld, fr, lr]
