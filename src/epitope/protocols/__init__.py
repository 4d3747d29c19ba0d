"""Payloads to messages. A flow's payloads enter, with its session; messages leave through an outbox.

The flow table owns sessions, buffers and outboxes. Parsers do no I/O, and give the same messages however a stream is
cut into segments. No password, cookie or token is ever written to an outbox's text.

A stream parser takes the bytes not yet consumed and returns how many it consumed: possibly more than it was given, to
skip ahead, or `WAIT` or `AGAIN`. Its `final` argument says that no more will be added to these bytes.
"""
