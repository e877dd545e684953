"""Estimators that stand on models: classifier, regressor, imputer, stopping and voter types."""
