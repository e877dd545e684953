"""What every model stands on: the estimator, its training set, checks and parallel work."""
