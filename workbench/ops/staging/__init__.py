"""What the tiling and window kernels share: boxes of an array, and their images in shared memory."""
