"""The methods as plans of stages, their keys, the store and trial records. Imports no torch."""
