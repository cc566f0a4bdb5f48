"""Finding images that are copies of one another, but for size, compression, exposure, flips, turns or a small crop.

`sketch` reduces each image to a thumbnail and a perceptual hash. `search` uses the hashes to find likely pairs.
`compare` then decides, because different pictures of one scene or one surface often have nearly the same hash.
"""
