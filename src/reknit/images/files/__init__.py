"""Files and folders of images. `reading.py` is the way in."""
