"""Each library's arrays: finding where they live, allocating them, and copying between them."""
