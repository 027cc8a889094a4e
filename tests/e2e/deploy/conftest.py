def pytest_collection_modifyitems(items):
    """The image takes as long as all the rest, so it starts first."""
    items.sort(key=lambda item: item.path.name != "test_image.py")
