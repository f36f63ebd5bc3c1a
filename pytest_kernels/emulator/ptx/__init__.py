"""The front end for PTX, which nvcc makes of CUDA sources."""
