"""Estimators that stand on models: the classifier, the regressor and the imputer."""
