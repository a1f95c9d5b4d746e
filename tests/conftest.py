import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests run in parallel processes, which BLAS threads would only get in the way of.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets, which are not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("BAYESBANDIT_DATA", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent: set BAYESBANDIT_DATA to their folder")
    return folder
