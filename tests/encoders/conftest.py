import pytest

from tests.encoders.toys import TOKENS, write_toy


@pytest.fixture(scope="session")
def toys(tmp_path_factory):
    """The folder of each architecture's toy checkpoint."""
    return {model_type: write_toy(tmp_path_factory.mktemp("toy"), model_type) for model_type in TOKENS}
