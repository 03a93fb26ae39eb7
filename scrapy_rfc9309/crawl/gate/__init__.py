"""One request on its way from our middleware to the wire, and to its end."""
