"""What every operator needs: PyTorch's rules, geometry, autograd, and routing."""
