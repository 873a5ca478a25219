"""Files and folders of images. `collection.py` is the way in."""
