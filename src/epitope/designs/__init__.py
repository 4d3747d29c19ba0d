"""Designs, which wire parts into a detector. Labelled rows enter; trained designs and their evaluations leave."""
