"""Dense, noisy and convolutional layers whose matmul can be swapped for a faster one on CPUs."""

from collections.abc import Callable

import keras
import tensorflow as tf

from replayforge.workers.networks.private_apis import optimization_barrier

MatMul = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]

_MAX_FUSED_TERMS = 4  # past this, a matmul is as fast as a sum of outer products


@tf.custom_gradient
def cpu_matmul(inputs: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """`tf.matmul`, for XLA on a CPU. XLA's fastest matmul takes no transposed left operand, and
    copies its right one. So each gradient transposes, or has on its right, the smaller side.
    Barriers keep XLA from folding those transpositions back into the matmul."""
    rows, (width, units) = inputs.shape[0], kernel.shape

    def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if rows < width and units > _MAX_FUSED_TERMS:
            flipped = optimization_barrier(tf.matmul(kernel, upstream, transpose_b=True))
            input_gradient = tf.transpose(flipped)
        else:
            input_gradient = _product(upstream, tf.transpose(kernel))
        if (rows + width) * units < rows * width:
            flipped = optimization_barrier(
                tf.matmul(optimization_barrier(tf.transpose(upstream)), inputs)
            )
            return input_gradient, tf.transpose(flipped)
        return input_gradient, tf.matmul(optimization_barrier(tf.transpose(inputs)), upstream)

    return _product(inputs, kernel), gradients


def _product(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
    """A few outer products fuse with what follows, and so need no pass of their own."""
    terms = left.shape[1]
    if not 0 < terms <= _MAX_FUSED_TERMS or left.dtype != tf.float32:
        return tf.matmul(left, right)
    return tf.add_n([left[:, at : at + 1] * right[at : at + 1] for at in range(terms)])


class Dense(keras.layers.Dense):
    """A dense layer for `[N, F]` inputs, with no activation."""

    matmul: MatMul = staticmethod(tf.matmul)

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        outputs = self.matmul(inputs, tf.convert_to_tensor(self.kernel))
        return tf.nn.bias_add(outputs, self.bias) if self.use_bias else outputs


class Convolution(keras.layers.Conv2D):
    """A convolution with stride 1 and no padding, or with `same` padding and a stride of its
    kernel's size. With `matmul` set, it runs as im2col."""

    matmul: MatMul | None = None

    @property
    def is_tiled(self) -> bool:
        """Whether its patches do not overlap, and so take no more memory than the image."""
        return self.strides == self.kernel_size and self.padding == "same"

    def convolution_op(self, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
        if self.matmul is None:
            return super().convolution_op(inputs, kernel)
        patches = self._tiled(inputs) if self.is_tiled else self._sliding(inputs)
        _, height, width, size = patches.shape
        outputs = self.matmul(tf.reshape(patches, [-1, size]), tf.reshape(kernel, [size, -1]))
        return tf.reshape(outputs, [-1, height, width, self.filters])

    def _sliding(self, inputs: tf.Tensor) -> tf.Tensor:
        rows, columns = self.kernel_size
        height, width = inputs.shape[1] - rows + 1, inputs.shape[2] - columns + 1
        strips = tf.concat([inputs[:, :, at : at + width] for at in range(columns)], axis=-1)
        return tf.concat([strips[:, at : at + height] for at in range(rows)], axis=-1)

    def _tiled(self, inputs: tf.Tensor) -> tf.Tensor:
        rows, columns = self.kernel_size
        margins = (-inputs.shape[1] % rows, -inputs.shape[2] % columns)
        padded = tf.pad(inputs, [(0, 0), *((x // 2, x - x // 2) for x in margins), (0, 0)])
        height, width = padded.shape[1] // rows, padded.shape[2] // columns
        strip = columns * inputs.shape[3]
        strips = tf.reshape(padded, [-1, rows, width, strip])
        return tf.reshape(tf.transpose(strips, [0, 2, 1, 3]), [-1, height, width, rows * strip])


class NoisyDense(keras.Layer):
    """A dense layer with factorised Gaussian noise (Fortunato et al., 2017)."""

    matmul: MatMul = staticmethod(tf.matmul)

    def __init__(self, units: int, sigma: float) -> None:
        super().__init__()
        self.units = units
        self._sigma = sigma

    def build(self, input_shape: tuple[int, ...]) -> None:
        shape, bound = (input_shape[-1], self.units), input_shape[-1] ** -0.5
        sigma = keras.initializers.Constant(self._sigma * bound)
        uniform = keras.initializers.RandomUniform
        self.kernel = self.add_weight(shape, uniform(-bound, bound), name="kernel")
        self.bias = self.add_weight(shape[1:], uniform(-bound, bound), name="bias")
        self.kernel_sigma = self.add_weight(shape, sigma, name="kernel_sigma")
        self.bias_sigma = self.add_weight(shape[1:], sigma, name="bias_sigma")

    def call(self, inputs: tf.Tensor, normal: tf.Tensor) -> tf.Tensor:
        factors = tf.sign(normal) * tf.sqrt(tf.abs(normal))
        noise_in, noise_out = tf.split(factors, [inputs.shape[-1], self.units], axis=-1)
        bias = self.bias + self.bias_sigma * noise_out
        if normal.shape.rank == 1:  # one kernel for the whole batch saves a matmul
            kernel = self.kernel + self.kernel_sigma * noise_in[:, None] * noise_out
            return self.matmul(inputs, kernel) + bias
        perturbation = tf.matmul(inputs * noise_in, self.kernel_sigma.value) * noise_out
        return tf.matmul(inputs, self.kernel.value) + perturbation + bias
