"""pandas' own tests of an extension array."""

import numpy as np
import pandas as pd
import pytest
from pandas.tests.extension import base
from pandas.tests.extension.conftest import *  # noqa: F403

from nuclei_features.datasets import make_nuclei
from nuclei_features.table import NucleusDtype

ARRAY = make_nuclei(2, random_state=0)["nucleus"].array
IS_PANDAS_2 = pd.__version__.startswith("2.")


@pytest.fixture
def dtype():
    return NucleusDtype()


@pytest.fixture
def data():
    return ARRAY[np.linspace(0, len(ARRAY) - 1, 100 if IS_PANDAS_2 else 10).astype(int)]


@pytest.fixture
def data_missing():
    return ARRAY.take([-1, 0], allow_fill=True)


@pytest.fixture
def data_for_sorting():
    return ARRAY[[1, 100, 0]]


@pytest.fixture
def data_missing_for_sorting():
    return ARRAY.take([100, -1, 0], allow_fill=True)


@pytest.fixture
def data_for_grouping():
    return ARRAY.take([1, 1, -1, -1, 0, 0, 1, 100], allow_fill=True)


@pytest.fixture
def na_cmp():
    return lambda first, second: pd.isna(first) and pd.isna(second)


@pytest.fixture
def using_nan_is_na():
    return True


class TestNucleiArray(
    base.BaseCastingTests,
    base.BaseConstructorsTests,
    base.BaseDtypeTests,
    base.BaseGetitemTests,
    base.BaseGroupbyTests,
    base.BaseInterfaceTests,
    base.BaseMissingTests,
    base.BasePrintingTests,
    base.BaseReshapingTests,
    base.BaseSetitemTests,
):
    def test_array_interface_copy(self, data):
        with pytest.raises(ValueError, match="always a copy"):
            np.array(data, copy=False)
