"""Obeying what pages say about their use."""
