"""`tilec tune`: finds faster launch options for the kernels of a program that nobody tuned."""
