"""Working out which files of a folder are a data set's images, which labels are theirs, and which split each is in."""
