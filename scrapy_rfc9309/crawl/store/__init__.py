"""A crawl's use of the store."""
