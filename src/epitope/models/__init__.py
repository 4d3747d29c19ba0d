"""Learning algorithms behind one interface. Numbers enter and scores leave; nothing here knows of networks or files.

A `Learner` holds settings, and fits a `Model`, which holds only arrays. Libraries that train are imported to train.
"""
