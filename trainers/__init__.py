"""Doing a stage: the training loop, its batches and loss terms, and the Fisher."""
