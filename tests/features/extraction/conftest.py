from functools import cache

import pytest

from features.extraction.extractor import Extractor
from features.extraction.requests import ModelSpec
from tests import tiny_models
from tests.features.extraction.plain import Plain


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    return cache(
        lambda kind: str(getattr(tiny_models, f"tiny_{kind}")(tmp_path_factory.mktemp(kind)))
    )


@pytest.fixture(scope="session")
def extractor_of(folder_of):
    return cache(lambda kind, **options: Extractor(ModelSpec(folder_of(kind)), "cpu", **options))


@pytest.fixture(scope="session")
def plain_of(folder_of):
    return cache(lambda kind: Plain(folder_of(kind)))
