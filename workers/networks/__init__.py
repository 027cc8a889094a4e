"""Encoders, recurrent cores, heads and layers, from which algorithms build their networks."""
