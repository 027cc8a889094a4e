"""The ways in which environments lay out an image."""

# From [frames, height, width, colours] to each layout, whether channels come first, and frames.
LAYOUTS = {
    "channels last": (lambda x: x[0], False, 1),
    "channels first": (lambda x: x[0].transpose(2, 0, 1), True, 1),
    "stacked colour": (lambda x: x, False, 4),
    "stacked colour, channels first": (lambda x: x.transpose(0, 3, 1, 2), True, 4),
}
