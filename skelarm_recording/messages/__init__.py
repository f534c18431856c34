"""Message schemas, CDR in batches, and the codecs of images and point clouds."""
