"""Calling a language model: one small client, the transport behind it, and the tool loop."""
