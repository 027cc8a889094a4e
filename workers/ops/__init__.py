"""The maths that algorithms share: tensors in, tensors out."""
