"""What there is to say of an origin or a URL. The terminal and the pages both show this."""
