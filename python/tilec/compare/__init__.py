"""`tilec compare`: are a program's kernels right, and faster, beside the installed Triton?"""
