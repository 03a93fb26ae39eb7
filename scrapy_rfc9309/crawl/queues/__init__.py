"""Where requests wait until their origin may be asked, and for how long."""
