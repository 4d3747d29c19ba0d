"""A scan's result enters; text for people and for other programs leaves. Text from traffic stays text in all of it."""
