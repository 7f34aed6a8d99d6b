import pytest


@pytest.fixture(scope="session")
def write_file(tmp_path_factory):
    """Return a function that writes text or bytes to a new directory, and returns the path."""

    def write_file(content, name="table.csv"):
        path = tmp_path_factory.mktemp("input") / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file
