"""Importing this gives TensorFlow two CPU devices, for tests of replicas."""

import os

os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # test processes run side by side

import tensorflow as tf

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
