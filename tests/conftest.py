import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

os.environ["FASTPGM_OFFLINE"] = "1"
matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets; without one the test is skipped."""
    folder = os.environ.get("FASTPGM_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set FASTPGM_DATA to a folder that holds it")
    return Path(folder).resolve()
