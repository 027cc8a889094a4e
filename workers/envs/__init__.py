"""Building, describing and stepping Gymnasium environments."""
