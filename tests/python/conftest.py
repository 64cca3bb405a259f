import os
import tempfile

import pytest
import torch


def pytest_configure(config):
    config.addinivalue_line("markers", "pretrained: downloads a model from Hugging Face")
    os.environ.setdefault("PLAIT_CALIBRATE", "off")  # Plans must not depend on the load.
    if "PLAIT_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory(prefix="plait-tests-")
        config.add_cleanup(cache.cleanup)
        os.environ["PLAIT_CACHE_DIR"] = cache.name


@pytest.fixture(autouse=True)
def fresh_torch():
    """Past its limit on recompiles Dynamo would quietly run eagerly."""
    torch.manual_seed(0)
    torch._dynamo.reset()
    with torch._dynamo.config.patch(fail_on_recompile_limit_hit=True), torch.no_grad():
        yield
