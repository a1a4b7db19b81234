"""The downward camera, and the kernel that draws its frames."""
