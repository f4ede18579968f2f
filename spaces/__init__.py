"""The study file: its typed settings, distributions and presets."""
