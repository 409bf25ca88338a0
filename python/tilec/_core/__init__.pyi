"""The native module. Each binding file adds one submodule."""
