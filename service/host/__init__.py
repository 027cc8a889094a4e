"""What a controller keeps on its own machine: the data folder, processes and a private Redis."""
