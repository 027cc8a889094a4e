"""Layers whose matrix product the trainer may replace by one that suits its device."""

from collections.abc import Callable

import keras
import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

Product = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


@tf.custom_gradient
def cpu_product(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """`tf.matmul`, for XLA on a CPU. XLA's fastest kernel takes no transposed left side, so the
    kernel's gradient transposes whichever side moves fewer numbers."""
    rows, (width, units) = inputs.shape[0], kernel.shape

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if units == 1:  # an outer product, which fuses with what follows
            of_inputs = upstream * tf.transpose(kernel)
        else:
            of_inputs = tf.matmul(upstream, kernel, transpose_b=True)
        if (rows + width) * units < rows * width:
            flipped = _settled(tf.matmul(_settled(tf.transpose(upstream)), inputs))
            return of_inputs, tf.transpose(flipped)
        return of_inputs, tf.matmul(_settled(tf.transpose(inputs)), upstream)

    return tf.matmul(inputs, kernel), gradients


def _settled(tensor: tf.Tensor) -> tf.Tensor:
    """Keeps XLA from folding a transposition back into the product."""
    return xla.optimization_barrier(tensor)[0]


class Dense(keras.layers.Dense):
    """For `[N, F]` inputs, and with no activation."""

    product: Product = staticmethod(tf.matmul)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = self.product(inputs, tf.convert_to_tensor(self.kernel))
        return tf.nn.bias_add(outputs, self.bias) if self.use_bias else outputs


class Convolution(keras.layers.Conv2D):
    """With stride 1 and no padding. Given a product, it multiplies the images' patches by it."""

    product: Product | None = None

    def convolution_op(self, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        if self.product is None:
            return super().convolution_op(inputs, kernel)
        rows, columns = self.kernel_size
        height, width = inputs.shape[1] - rows + 1, inputs.shape[2] - columns + 1
        strips = tf.concat([inputs[:, :, at : at + width] for at in range(columns)], axis=-1)
        patches = tf.concat([strips[:, at : at + height] for at in range(rows)], axis=-1)
        size = patches.shape[-1]
        outputs = self.product(tf.reshape(patches, [-1, size]), tf.reshape(kernel, [size, -1]))
        return tf.reshape(outputs, [-1, height, width, self.filters])


class NoisyDense(keras.Layer):
    """A dense layer with factorised Gaussian noise (Fortunato et al., 2017)."""

    product: Product = staticmethod(tf.matmul)

    def __init__(self, units: int, sigma: float) -> None:
        super().__init__()
        self.units = units
        self._sigma = sigma

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape, bound = (input_shape[-1], self.units), input_shape[-1] ** -0.5
        spread = keras.initializers.Constant(self._sigma * bound)
        uniform = keras.initializers.RandomUniform
        self.kernel = self.add_weight(shape, uniform(-bound, bound), name="kernel")
        self.bias = self.add_weight(shape[1:], uniform(-bound, bound), name="bias")
        self.kernel_sigma = self.add_weight(shape, spread, name="kernel_sigma")
        self.bias_sigma = self.add_weight(shape[1:], spread, name="bias_sigma")

    def call(self, inputs: tf.Tensor, normal: tf.Tensor) -> tf.Tensor:
        factors = tf.sign(normal) * tf.sqrt(tf.abs(normal))
        into, out = tf.split(factors, [inputs.shape[-1], self.units], axis=-1)
        bias = self.bias + self.bias_sigma * out
        if normal.shape.rank == 1:  # one kernel for the whole batch saves a matrix product
            kernel = self.kernel + self.kernel_sigma * into[:, None] * out
            return self.product(inputs, kernel) + bias
        perturbation = tf.matmul(inputs * into, self.kernel_sigma.value) * out
        return tf.matmul(inputs, self.kernel.value) + perturbation + bias
