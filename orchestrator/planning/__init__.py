"""Which runs a sweep needs next, as a pure function of the runs that have finished."""
