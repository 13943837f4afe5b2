"""What the importers of all formats share.

A converter adds ops through the methods of a `tensor`. The native side of the `builder` infers
every shape and folds every constant. `refusals` gathers what is unsupported, and the other modules
compose the dialect's ops into those that several formats have.
"""
