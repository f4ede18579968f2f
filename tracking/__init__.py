"""Projections of a study's records: MLflow runs and plots."""
