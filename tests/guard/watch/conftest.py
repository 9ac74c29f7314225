import warnings

import pytest


@pytest.fixture(autouse=True)
def _the_guard_inspects_everything():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", message="the guard could not")
        yield
