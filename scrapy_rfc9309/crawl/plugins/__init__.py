"""What other download handlers do to a request or a response."""
