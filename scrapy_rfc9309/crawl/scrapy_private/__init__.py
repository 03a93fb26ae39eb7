"""All uses of the private parts of Scrapy and its plug-ins. The crawl can do without each."""
