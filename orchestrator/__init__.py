"""Which runs, when and where: the command line, the planner, Optuna and Tune."""
