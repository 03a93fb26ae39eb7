"""One request on its way from our middleware to the wire, and to its end.

It meets these files in order: endings.py, tickets.py, middleware.py, wire.py, retries.py, and
endings.py again. It waits in waiting_room.py, and driver.py asks its origin whether it may go.
"""
