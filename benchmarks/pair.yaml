description: The baseline and one candidate, for short benchmarks.
axes:
  variant: [ca]
