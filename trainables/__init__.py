"""How a run trains: attention modules, insertion, data, training and scoring."""
