"""Getting and keeping an origin's robots.txt."""
