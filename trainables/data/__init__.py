"""From a data set on disk to batches. Only `batches` needs torch."""
