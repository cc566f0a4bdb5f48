"""From a data set on disk, as the user found it, to checked images and boxes. Nothing here needs torch."""
