from quill.spiders.links import LinksSpider


class CorpusSpider(LinksSpider):
    """Collects pages to train a model on, and so leaves out those whose site refuses that."""

    name = "corpus"
    custom_settings = {"RFC9309_PURPOSE": "ai-train", "RFC9309_OBEY_NOFOLLOW": True}
