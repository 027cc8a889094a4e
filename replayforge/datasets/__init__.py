"""Reads uploaded datasets (`.npz`, HDF5, Minari), and stores them all in one format."""
