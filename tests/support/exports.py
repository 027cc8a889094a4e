"""Opens a run's policy zip in the ways that users do."""

import zipfile

import tensorflow as tf


def export(run, folder, choice="latest"):
    path = folder / "policy.zip"
    path.write_bytes(run.artifacts.read(run.artifacts.policy(choice)))
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder / "unzipped")
    return path


def serve_as_tf_serving_does(folder):
    """Through the graph and its restore operation, with none of Python's object loading."""
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        meta = tf.compat.v1.saved_model.load(session, ["serve"], f"{folder}/unzipped/saved_model/1")
    signature = meta.signature_def["serving_default"]
    outputs = {name: info.name for name, info in signature.outputs.items()}
    return lambda **inputs: session.run(
        outputs, {signature.inputs[name].name: value for name, value in inputs.items()}
    )
