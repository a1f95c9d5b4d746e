import pytest

import bayesbandit as bb


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads text or bytes as a model file."""
    folder = tmp_path_factory.mktemp("files")

    def read(content, name="model.pomdp"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return bb.read_pomdp(folder / name)

    return read
