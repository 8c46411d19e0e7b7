import pytest

from tests.helpers import write_files
from tests.text.corpus import make_corpus


@pytest.fixture(scope="session")
def corpus():
    return make_corpus()


@pytest.fixture(scope="session")
def corpus_path(corpus, tmp_path_factory):
    return write_files(corpus, tmp_path_factory.mktemp("corpus"), 7)
