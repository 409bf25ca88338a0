"""Records a program's launches and runs them again on copies of their memory, for `tilec compare` and `tilec tune`."""
