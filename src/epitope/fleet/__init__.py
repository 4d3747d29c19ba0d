"""A hub and its sensors. Incidents, health and signatures go up from an outbox; signed bundles come down.

The hub's side is hub.py, intake.py, approvals.py and publishing.py; server/ carries their requests. A sensor's side is
sensor.py, enrolment.py, link.py, pushing.py and pulling.py. Both speak messages.py.
"""
