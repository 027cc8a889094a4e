import tests.support.two_devices  # noqa: F401
