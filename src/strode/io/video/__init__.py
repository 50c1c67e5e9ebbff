"""Video files, folders of images and arrays of images, as sources of frames."""
