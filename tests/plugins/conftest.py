from tests.crawl.conftest import _in_scratch_folder, _no_unexpected_tracebacks  # noqa: F401
