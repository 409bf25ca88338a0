"""`tilec profile`: what each line of a kernel costs, and why. It has no Python interface."""
