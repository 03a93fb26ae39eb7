"""What a site says about use outside robots.txt: in headers, tags and tdmrep.json.

No I/O and no Scrapy.
"""
