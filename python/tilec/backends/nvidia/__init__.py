"""What libraries ask of Triton's back end for NVIDIA."""
